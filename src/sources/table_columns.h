#pragma once

#include <cstddef>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sources/source.h"
#include "tables/table.h"

// Which of a table's columns hold the files, and what its rows give to items.
namespace ommat {

TableOptions table_options_of(const SourceOptions& options, const std::stop_token& stop);

// The paths, URLs and data: URLs in a cell: itself, or those in a list or an object. Bare base64 becomes a data: URL.
std::vector<std::string> references_in(std::string_view cell);

// If it is what a job wrote, the name of the column with its items' paths.
std::optional<std::string> path_column_of_results(const Table& table);

struct MediaColumns {
  std::vector<std::size_t> columns;  // none in a table of text
  bool is_stored = false;            // the cells hold the files themselves
  std::vector<std::string> notes;
};

// Those that the options name, or else those that the first rows suggest. It reads from `table`, and throws if the user
// must choose.
MediaColumns find_media_columns(Table& table, const SourceOptions& options);

// For the rows of one table.
struct RowReader {
  std::vector<std::size_t> media_columns;
  std::vector<std::pair<std::string, std::size_t>> field_columns;

  [[nodiscard]] std::vector<std::string> references(const TableRow& row) const;
  // Without the empty cells.
  [[nodiscard]] ItemFields fields(const TableRow& row) const;
};

// The columns of several tables together, by name.
class TableColumns {
 public:
  void set_media(const Table& table, const std::vector<std::size_t>& columns);
  [[nodiscard]] const std::vector<std::string>& media() const { return media_; }
  [[nodiscard]] bool has_media_in(const Table& table) const;

  void add(const Table& table);
  // Whether adding it would change nothing.
  [[nodiscard]] bool covers(const Table& table) const;
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  // See Source::kept_columns. Columns that share a name are numbered.
  [[nodiscard]] const std::vector<OutputColumn>& kept() const { return kept_; }
  // The other columns of bytes, which are not kept.
  [[nodiscard]] const std::vector<std::string>& binary() const { return binary_; }

  // A field that this table lacks is empty in all its rows.
  [[nodiscard]] RowReader reader(const Table& table, const std::vector<std::string>& fields) const;

 private:
  std::vector<std::string> media_;
  std::vector<std::string> names_;
  std::vector<OutputColumn> kept_;
  std::vector<std::string> binary_;
};

}  // namespace ommat
