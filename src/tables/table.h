#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/byte_source.h"

namespace ommat {

struct TableRow {
  // One for each column, in UTF-8. Null: an empty CSV cell, an absent key or a null. Numbers are as they were written
  // and lists and objects are JSON.
  std::vector<std::optional<std::string>> cells;
  std::uint64_t line = 0;  // where the row starts, from 1; in Parquet and a JSON array, the row's own number
};

// What a column's cells were before they became text. `binary` also stands for lists and structs that hold bytes.
enum class CellType { text, integer, real, boolean, json, binary };

enum class NameMatch {
  close,  // may differ in whitespace, '_', '-', letter case and Unicode form
  loose,  // may also differ in punctuation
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

// The rows of a CSV, TSV, JSON Lines, JSON, .xlsx or Parquet file, in flat memory. Empty rows are left out. For one
// thread.
class Table {
 public:
  virtual ~Table() = default;

  // False at the end.
  virtual bool next(TableRow& row) = 0;

  // Passes over that many rows.
  virtual void skip(std::uint64_t rows);
  // Whether skip() and read_only() save the reading of what they leave out.
  [[nodiscard]] virtual bool is_columnar() const { return false; }
  // Before the first row: the cells of other columns may then be null.
  virtual void read_only(const std::vector<std::size_t>& /*columns*/) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<std::string>& columns() const { return columns_; }
  [[nodiscard]] CellType type_of(std::size_t column) const {
    return column < types_.size() ? types_[column] : CellType::text;
  }
  [[nodiscard]] std::uint64_t row_count() const { return row_count_; }
  // What was assumed about the file, such as its encoding or a skipped title. Show these to the user.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
  void add_note(std::string note) { notes_.push_back(std::move(note)); }
  // Whether pictures were pasted into a workbook. They are no cell's value, and are not read.
  [[nodiscard]] bool has_loose_pictures() const { return has_loose_pictures_; }
  void set_has_loose_pictures() { has_loose_pictures_ = true; }

  // The folder where its relative paths start, if it names one. A table that Python saved for a job does.
  [[nodiscard]] const std::string& paths_start_at() const { return paths_start_at_; }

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
  std::vector<CellType> types_;  // empty if all are text
  std::uint64_t row_count_ = 0;
  std::vector<std::string> notes_;
  std::string_view row_noun_ = "line";
  std::string paths_start_at_;
  bool has_loose_pictures_ = false;
};

// Whether a path or URL ends as a table's does. Other spreadsheets and packed tables count, so that open_table can say
// what to do with them.
bool has_table_suffix(std::string_view location);

// The content decides the format; `name` is for messages. A text file is read through once here, so that a malformed
// row is an error before any row is used.
std::unique_ptr<Table> open_table(SharedSource source, std::string name, const TableOptions& options = {});

}  // namespace ommat
