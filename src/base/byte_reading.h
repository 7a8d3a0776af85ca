#pragma once

#include <functional>
#include <stop_token>
#include <string_view>
#include <vector>

#include "base/byte_source.h"

namespace ommat {

// `bytes` must outlive the source.
SharedSource borrowed_source(ByteView bytes);

// The first `count` bytes, or all if there are fewer.
Bytes head_of(const ByteSource& source, std::uint64_t count);

// Sorts the ranges, and joins those that are at most `gap` bytes apart.
std::vector<ByteRange> join_ranges(std::vector<ByteRange> ranges, std::uint64_t gap = 0);

// Calls `visit` with each line, its ending included, until that returns false. Of a line that is longer than
// `max_bytes`, it gets one byte more than those.
void for_each_line(const ByteSource& file, std::uint64_t max_bytes, const std::stop_token& stop,
                   const std::function<bool(std::string_view line, std::uint64_t offset)>& visit);

}  // namespace ommat
