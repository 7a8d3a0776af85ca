#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace ommat {

struct CsvLayout {
  char separator = ',';
  std::size_t lines_above_header = 0;
  bool has_title = false;  // Some of those lines hold text.
};

// Judged from a file's first lines.
CsvLayout guess_csv_layout(std::span<const std::string> lines, std::span<const std::string> likely_columns);

}  // namespace ommat
