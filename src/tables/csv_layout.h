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

// Cells that a header would not hold.
bool is_number_like(const std::string& cell);
bool names_a_media_file(const std::string& cell);

}  // namespace ommat
