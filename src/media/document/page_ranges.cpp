#include "media/document/page_ranges.h"

#include <algorithm>
#include <cstdint>

#include "base/ascii.h"
#include "base/error.h"
#include "media/document/document.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxPageListBytes = 64 * kKiB;

std::vector<PageRange> joined_ranges(std::vector<PageRange> ranges) {
  std::ranges::sort(ranges, {}, &PageRange::first);
  std::vector<PageRange> joined;
  for (const PageRange& range : ranges) {
    if (joined.empty() || range.first - 1 > joined.back().last) joined.push_back(range);
    joined.back().last = std::max(joined.back().last, range.last);
  }
  return joined;
}

}  // namespace

std::vector<PageRange> parse_page_ranges(std::string_view text) {
  if (text.size() > kMaxPageListBytes) {
    throw bad_input("the list of pages is over the limit of {}; write ranges, like 1,3-5",
                    format_size(kMaxPageListBytes));
  }
  const auto number = [text](std::string_view digits) -> std::size_t {
    const std::uint64_t page = ascii::to_number(ascii::trim(digits)).value_or(0);
    if (page >= 1 && page <= kMaxPages) return page;
    throw bad_input("the pages '{}' are no list of numbers from 1 to {} and ranges; write them like 1,3-5,9-",
                    ascii::printable(text), kMaxPages);
  };
  std::vector<PageRange> ranges;
  for (const std::string_view untrimmed : ascii::split(text, ',')) {
    const std::string_view part = ascii::trim(untrimmed);
    const std::size_t dash = part.find('-');
    PageRange range{.first = number(part.substr(0, dash))};
    if (!part.ends_with('-') || dash + 1 < part.size()) {
      range.last = dash == part.npos ? range.first : number(part.substr(dash + 1));
    }
    if (range.last < range.first) {
      throw bad_input("the pages {0}-{1} run backwards; write {1}-{0}", range.first, range.last);
    }
    ranges.push_back(range);
  }
  return joined_ranges(std::move(ranges));
}

std::string format_page_ranges(std::span<const PageRange> ranges) {
  std::string text;
  for (const auto& [first, last] : ranges) {
    text += fmt::format("{}{}", text.empty() ? "" : ",", first);
    if (last != first) text += last == SIZE_MAX ? "-" : fmt::format("-{}", last);
  }
  return text;
}

bool has_page(std::span<const PageRange> ranges, std::size_t page) {
  const auto holds = [page](const PageRange& range) { return range.first <= page && page <= range.last; };
  return ranges.empty() || std::ranges::any_of(ranges, holds);
}

std::vector<std::size_t> pages_among(std::span<const PageRange> ranges, std::size_t count) {
  std::vector<PageRange> chosen(ranges.begin(), ranges.end());
  if (chosen.empty()) chosen.emplace_back();
  std::vector<std::size_t> pages;
  for (const auto& [first, last] : joined_ranges(std::move(chosen))) {
    for (std::size_t page = first; page <= std::min(last, count); ++page) pages.push_back(page);
  }
  return pages;
}

void require_pages(std::span<const PageRange> ranges, std::size_t count, std::string_view name) {
  for (const PageRange& range : ranges) {
    if (range.first <= count) continue;
    throw bad_input("{}: has no page {}, since its last is {}; choose among its pages", name, range.first, count);
  }
}

}  // namespace ommat
