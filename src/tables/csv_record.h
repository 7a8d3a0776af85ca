#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ommat {

// A table of one column has no separator, so its cells may hold any.
inline constexpr char kNoSeparator = '\n';

struct CsvRecord {
  std::vector<std::string> cells;
  bool spaced = false;     // A separator is followed by a space, as a comma is in a sentence.
  std::string_view error;  // Why the record cannot be read; empty if it can.

  // Up to its last cell that is not empty.
  [[nodiscard]] std::size_t width() const;
};

// Arrow's CSV reader cannot do this: it drops the quotes of `"Stop" it says`, splits `a, "b,c"` in three, takes an
// unclosed quote without complaint, and counts no lines.
//
// The record that starts with `line`. While a quoted cell is open, `next_line` gives more. Spaces and tabs round a cell
// are dropped unless they are inside its quotes.
CsvRecord read_csv_record(std::string line, char separator, const std::function<bool(std::string&)>& next_line);

}  // namespace ommat
