#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.h"

namespace ommat {

struct TableRow {
  // One for each column, in UTF-8. Null: an empty CSV cell, an absent key or a null. Numbers are as they were written
  // and lists and objects are JSON.
  std::vector<std::optional<std::string>> cells;
  std::uint64_t line = 0;  // where the row starts, from 1; in Parquet and a JSON array, the row's own number
};

enum class NameMatch {
  close,  // may differ in whitespace, '_', '-' and the case of Latin-1 letters
  loose,  // may also differ in punctuation, Unicode form and the case of any letter
};

// The columns with exactly this name; if there are none, those that match closely; and only then those that do loosely.
std::vector<std::size_t> matching_columns(std::span<const std::string> columns, std::string_view wanted,
                                          NameMatch match);

// Whether a name in lower case has one of the usual suffixes of pictures, videos and DICOM files.
bool has_common_media_suffix(std::string_view name);

struct TableOptions {
  // Names that the header may have, such as "image" or a prompt's placeholders. They tell it from a title above it.
  std::vector<std::string> likely_columns;
  std::stop_token stop;
};

// The rows of a CSV, TSV, JSON Lines, JSON or Parquet file, in flat memory. Empty rows are left out. For one thread.
class Table {
 public:
  virtual ~Table() = default;

  // False at the end.
  virtual bool next(TableRow& row) = 0;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<std::string>& columns() const { return columns_; }
  [[nodiscard]] std::uint64_t row_count() const { return row_count_; }
  // What was assumed about the file, such as its encoding or a skipped title. Show these to the user.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

  // See matching_columns(). Throws if two columns match.
  [[nodiscard]] std::optional<std::size_t> find_column(std::string_view wanted,
                                                       NameMatch match = NameMatch::close) const;
  // The same with a loose match, and an absent column is an error that lists those there are.
  [[nodiscard]] std::size_t column(std::string_view wanted) const;

  // "cases.csv, line 12" or "cases.parquet, row 12", to start an error with.
  [[nodiscard]] std::string place_of(const TableRow& row) const;

 protected:
  std::string name_;
  std::vector<std::string> columns_;
  std::uint64_t row_count_ = 0;
  std::vector<std::string> notes_;
  std::string_view row_noun_ = "line";
};

// Whether a path or URL ends as a table's does. Spreadsheets and packed tables count, so that open_table can say what
// to do with them.
bool has_table_suffix(std::string_view location);

// The content decides the format; `name` is for messages. A text file is read through once here, so that a malformed
// row is an error before any row is used.
std::unique_ptr<Table> open_table(SharedSource source, std::string name, const TableOptions& options = {});

}  // namespace ommat
