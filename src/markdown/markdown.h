#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/units.h"

namespace ommat {

inline constexpr std::uint64_t kMaxDocTagsBytes = kMiB;

// One page's DocTags as docling-core's export_to_markdown() writes them. Throws if they are too large.
std::string doctags_to_markdown(std::string_view page);

// Adds a block or a page after an empty line, unless it is empty itself.
void append_block(std::string& markdown, std::string_view block);

}  // namespace ommat
