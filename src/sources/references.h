#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "sources/file_index.h"
#include "sources/file_tree.h"
#include "sources/table_columns.h"

namespace ommat {

// Where files lie inside a table: "/data/train.parquet#row=3&column=image". Rows count from 0.
struct CellAddress {
  std::string table;
  std::uint64_t row = 0;
  std::vector<std::string> columns;

  static std::optional<CellAddress> parse(std::string_view address);
  [[nodiscard]] std::string text() const;
};

// Reads single rows of tables, which is quick in their order. Any number of threads may use it.
class StoredCells {
 public:
  using Opener = std::function<std::unique_ptr<Table>()>;

  // Reads the cells now, and keeps them for take().
  void prepare(const CellAddress& address, const Opener& open);
  // The references in those cells.
  std::vector<std::string> take(const CellAddress& address, const Opener& open);

 private:
  std::vector<std::string> read(const CellAddress& address, const Opener& open);

  std::mutex mutex_;
  std::deque<std::pair<std::string, std::vector<std::string>>> prepared_;  // by address
  std::unique_ptr<Table> table_;
  RowReader reader_;
  CellAddress next_;  // what table_ gives next
};

// Opens what a table's cells name: a path, a URL, a data: URL, a member of an archive or cells of another table. `base`
// is the location of the table, where relative paths start. Any number of threads may use it.
class References {
 public:
  // For cells of another table, as Source::read_in_order.
  void read_in_order(const std::string& base, const std::string& reference, const std::stop_token& stop);

  // `name` is for a file that has none. One that has no version_of() has none here either.
  std::vector<OpenedFile> open(const std::string& base, const std::string& reference, const std::string& name,
                               const std::stop_token& stop);

  // Remote files are not asked for their versions, which would cost a request for each row on every run.
  static std::string version_of(const std::string& base, const std::string& reference, const std::stop_token& stop);

  // The same reference, to be used from anywhere.
  static std::string address_of(const std::string& base, const std::string& reference);

 private:
  OpenedFile open_member(const std::string& base, const MemberAddress& address, const std::stop_token& stop);

  StoredCells cells_;
  std::mutex mutex_;                            // guards the next two
  std::map<std::string, SharedTree> archives_;  // those whose members are in the index, by location
  std::unique_ptr<FileIndex> members_;
};

}  // namespace ommat
