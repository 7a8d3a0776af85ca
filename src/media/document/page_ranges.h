#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/request.h"

// A choice of pages. No ranges at all mean every page.
namespace ommat {

// Reads "1,3-5,9-". The ranges come back in order, and none touches another.
std::vector<PageRange> parse_page_ranges(std::string_view text);

// The reverse.
std::string format_page_ranges(std::span<const PageRange> ranges);

bool has_page(std::span<const PageRange> ranges, std::size_t page);

// Those of a document of `count` pages, in order.
std::vector<std::size_t> pages_among(std::span<const PageRange> ranges, std::size_t count);

// Throws if a range starts after the document's end. One that only ends there is cut short.
void require_pages(std::span<const PageRange> ranges, std::size_t count, std::string_view name);

}  // namespace ommat
