#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "tables/csv_record.h"

namespace ommat {

struct CsvLayout {
  char separator = ',';
  std::size_t lines_above_header = 0;
  bool has_title = false;  // Some of those lines hold text.
};

// In order of preference: a comma is the likeliest to be part of a cell.
inline constexpr std::string_view kCsvSeparators = "\t;|,";

// Judged from a file's first lines.
CsvLayout guess_csv_layout(std::span<const std::string> lines, std::span<const std::string> likely_columns,
                           std::string_view separators);

// Whether the first of the rows under a header gives the columns' units, as in ",kg,[cm]".
bool starts_with_units(std::span<const CsvRecord> rows);

// Cells that a header would not hold.
bool is_number_like(const std::string& cell);
bool names_a_media_file(const std::string& cell);

}  // namespace ommat
