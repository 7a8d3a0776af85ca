#pragma once

#include <cstdint>

// What ommat and its renderer say to each other. Each command gets any number of `read` and `check` replies,
// and then one other.
namespace ommat::renderer {

inline constexpr std::uint64_t kMaxReadBytes = std::uint64_t{256} << 10;
inline constexpr std::uint64_t kMaxTextUnits = std::uint64_t{64} << 10;

struct Command {
  enum class Kind : std::int32_t { open, measure, draw };

  Kind kind = Kind::open;
  std::int32_t page = 0;  // from 0
  std::int32_t width = 0;
  std::int32_t height = 0;
  std::uint64_t file_bytes = 0;    // for `open`
  std::uint64_t memory_bytes = 0;  // likewise
};

struct Reply {
  enum class Kind : std::uint64_t {
    read,      // wants `count` bytes of the file from `offset` on, which are sent bare
    check,     // the zlib stream in those bytes has many zeros, and may be damaged; nothing is sent back
    opened,    // with `count` pages
    repaired,  // the same, but the file's index had to be made anew
    measured,  // `width` and `height` are in points, after rotation
    drawn,     // the RGB pixels follow, and then `count` units of UTF-16
    no_library,
    no_sandbox,
    out_of_memory,
    locked,
    unknown_encryption,
    dynamic_form,
    zero_filled,
    damaged,
  };

  Kind kind = Kind::damaged;
  std::uint64_t offset = 0;
  std::uint64_t count = 0;
  float width = 0;
  float height = 0;
};

}  // namespace ommat::renderer
