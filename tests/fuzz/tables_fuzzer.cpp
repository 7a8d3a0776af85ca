#include <algorithm>
#include <memory>

#include "base/utf8.h"
#include "fuzzer.h"
#include "tables/formats.h"

// Parquet is Arrow's to parse, and is not linked in.
std::unique_ptr<ommat::Table> ommat::open_parquet_table(SharedSource, std::string, const TableOptions&) {  // NOLINT
  throw bad_input("this is Parquet");
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ommat;
  const SharedSource source = source_of(std::make_shared<const Bytes>(data, data + size));
  std::unique_ptr<Table> table;
  if (!fuzz::succeeds([&] { table = open_table(source, "table", {.likely_columns = {"image"}}); })) return 0;
  fuzz::require(std::ranges::all_of(table->columns(), is_utf8), "a header is UTF-8");

  // A malformed row is found on opening, so nothing is caught here.
  std::uint64_t rows = 0;
  for (TableRow row; table->next(row); ++rows) {
    fuzz::require(row.cells.size() == table->columns().size(), "a row has a cell for each column");
    for (const auto& cell : row.cells) fuzz::require(!cell || is_utf8(*cell), "a cell is UTF-8");
  }
  fuzz::require(rows == table->row_count(), "the rows were counted rightly");
  return 0;
}
