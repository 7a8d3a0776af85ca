#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/utf8.h"
#include "fuzzer.h"
#include "tables/formats.h"

// Parquet is Arrow's to parse, and is not linked in.
std::unique_ptr<ommat::Table> ommat::open_parquet_table(SharedSource, std::string, const TableOptions&) {  // NOLINT
  throw bad_input("this is Parquet");
}

namespace {

// Any change to a zip breaks its checksums. So an input that starts with "#\1" is a workbook's parts, each after a \1.
ommat::Bytes workbook_of(std::string_view parts) {
  constexpr std::array kNames = {"xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/a.xml", "xl/b.xml", "xl/c.xml"};
  ommat::Bytes zip(parts.size() + 4096);
  std::size_t used = 0;
  archive* writer = archive_write_new();
  archive_write_set_format_zip(writer);
  archive_write_zip_set_compression_store(writer);
  archive_write_open_memory(writer, zip.data(), zip.size(), &used);
  for (const char* name : kNames) {
    const std::size_t mark = parts.find('\1');
    parts.remove_prefix(mark == parts.npos ? parts.size() : mark + 1);
    const std::string_view part = parts.substr(0, parts.find('\1'));
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, std::ssize(part));
    archive_write_header(writer, entry);
    archive_write_data(writer, part.data(), part.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  zip.resize(used);
  return zip;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ommat;
  const std::string_view text = as_text({data, size});
  const SharedSource source =
      source_of(std::make_shared<const Bytes>(text.starts_with("#\1") ? workbook_of(text) : Bytes(data, data + size)));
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
