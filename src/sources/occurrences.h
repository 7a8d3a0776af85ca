#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ommat {

// Counts the files or rows that something was true of, for one note about them all.
struct Occurrences {
  std::int64_t count = 0;
  std::string example;  // the first

  void add(std::string_view name);

  // Adds "WHAT (3, such as a.png)" to `notes`, unless there were none.
  void report(std::string_view what, std::vector<std::string>& notes) const;
};

// A file's name or a cell for a note: short, in UTF-8 and without control characters.
std::string shown_name(std::string_view name);

}  // namespace ommat
