#include "tables/table.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "base/ascii.h"
#include "base/byte_reading.h"
#include "base/error.h"
#include "base/unicode.h"
#include "tables/formats.h"

namespace ommat {
namespace {

constexpr std::uint64_t kTableKeptWholeBytes = 4 * kMiB;  // It is read more than once, perhaps over a network.
constexpr std::size_t kMaxColumnsShown = 30;

void refuse_other_formats(std::string_view start, const std::string& name) {
  struct OtherFormat {
    std::string_view magic;
    std::string_view advice;
  };
  static constexpr std::array<OtherFormat, 9> kOtherFormats = {{
      {"\xD0\xCF\x11\xE0", "is an old Excel workbook (.xls), or one with a password; save the sheet as .xlsx or CSV"},
      {"\x1F\x8B", "is packed with gzip; unpack it first"},
      {"\x28\xB5\x2F\xFD", "is packed with zstd; unpack it first"},
      {"\xFD\x37zXZ", "is packed with xz; unpack it first"},
      {"BZh91AY", "is packed with bzip2; unpack it first"},
      {"ARROW1", "is an Arrow or Feather file; save it as Parquet"},
      {"%PDF-", "is a PDF, not a table; give a CSV, JSON Lines or Parquet file"},
      {"{\\rtf", "is rich text (RTF); save it as plain text"},
      {"version https://git-lfs", "is a Git LFS pointer, not the table; run git lfs pull"},
  }};
  for (const OtherFormat& format : kOtherFormats) {
    if (start.starts_with(format.magic)) throw bad_input("{}: {}", name, format.advice);
  }
}

// Its first characters that are not whitespace, in lower case.
std::string first_characters(TableLines& lines) {
  constexpr std::size_t kLength = 9;
  std::string opening;
  for (std::string line; opening.size() < kLength && lines.next(line);) {
    for (std::size_t i = 0; i < line.size() && opening.size() < kLength; ++i) {
      if (line[i] != ' ' && line[i] != '\t') opening += line[i];
    }
  }
  lines.rewind();
  return ascii::lower(opening);
}

bool ends_with_any(std::string_view location, std::initializer_list<std::string_view> suffixes) {
  std::string path = ascii::lower(location);
  if (path.starts_with("http://") || path.starts_with("https://")) path = path.substr(0, path.find_first_of("?#"));
  for (const std::string_view packed : {".gz", ".zst", ".xz", ".bz2", ".zip"}) {
    if (path.ends_with(packed)) path.resize(path.size() - packed.size());
  }
  return std::ranges::any_of(suffixes, [&](std::string_view suffix) { return path.ends_with(suffix); });
}

}  // namespace

std::string_view trim_whitespace(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  while (true) {
    text = ascii::trim(text);
    if (text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(kNoBreakSpace.size());
    } else if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(kNoBreakSpace.size());
    } else {
      return text;
    }
  }
}

std::string column_key(std::string_view name) {
  std::string key = fold_text(name);
  std::erase_if(key, [](char c) { return std::string_view(" \t\n_-").find(c) != std::string_view::npos; });
  return key;
}

std::vector<std::size_t> matching_columns(std::span<const std::string> columns, std::string_view wanted,
                                          NameMatch match) {
  std::vector<std::size_t> found;
  const auto search_by = [&](const auto& key_of) {
    const auto key = key_of(wanted);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (key_of(columns[i]) == key) found.push_back(i);
    }
  };
  search_by(std::identity());
  if (found.empty()) search_by(column_key);
  if (found.empty() && match == NameMatch::loose && !compact_text(wanted).empty()) search_by(compact_text);
  return found;
}

void Table::skip(std::uint64_t rows) {
  TableRow row;
  while (rows > 0 && next(row)) --rows;
}

std::optional<std::size_t> Table::find_column(std::string_view wanted, NameMatch match) const {
  const std::vector<std::size_t> found = matching_columns(columns_, wanted, match);
  if (found.size() < 2) return found.empty() ? std::nullopt : std::optional(found.front());
  throw bad_input("{}: columns {} and {} are both named '{}'; rename one of them", name_, found[0] + 1, found[1] + 1,
                  wanted);
}

std::size_t Table::column(std::string_view wanted) const {
  if (const std::optional<std::size_t> found = find_column(wanted, NameMatch::loose)) return *found;
  std::string shown;
  for (std::size_t i = 0; i < std::min(columns_.size(), kMaxColumnsShown); ++i) {
    shown += fmt::format("{}'{:.80}'", i == 0 ? "" : ", ", columns_[i]);
  }
  std::ranges::replace_if(shown, [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
  throw bad_input("{}: has no column '{}'; its columns are {}{}", name_, wanted, shown,
                  columns_.size() > kMaxColumnsShown ? " and more" : "");
}

std::string Table::place_of(const TableRow& row) const { return fmt::format("{}, {} {}", name_, row_noun_, row.line); }

bool has_common_media_suffix(std::string_view name) {
  constexpr std::array kSuffixes = {".jpg",  ".jpeg", ".png", ".gif", ".webp", ".bmp", ".tif", ".tiff",
                                    ".heic", ".avif", ".dcm", ".mp4", ".mov",  ".mkv", ".avi", ".webm"};
  return std::ranges::any_of(kSuffixes, [name](const char* suffix) { return name.ends_with(suffix); });
}

bool has_table_suffix(std::string_view location) {
  return ends_with_any(location, {".csv", ".tsv", ".tab", ".psv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet",
                                  ".pq", ".xlsx", ".xlsm", ".xls", ".ods"});
}

std::unique_ptr<Table> open_table(SharedSource source, std::string name, const TableOptions& options) {
  if (source->size() <= kTableKeptWholeBytes) {
    source = source_of(std::make_shared<const Bytes>(source->read({0, source->size()})));
  }
  const Bytes start = head_of(*source, 32);
  // A header may start with the same four letters, but Parquet's go on with a byte that is no letter.
  if (as_text(start).starts_with("PAR1") && (start.size() == 4 || (start[4] < ' ' && start[4] != '\t'))) {
    return open_parquet_table(std::move(source), std::move(name), options);
  }
  if (as_text(start).starts_with("PK\3\4")) return open_xlsx_table(std::move(source), name, options);
  refuse_other_formats(as_text(start), name);

  TableLines lines(std::move(source), name, options.stop);
  const std::string opening = first_characters(lines);
  const auto opens_with = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](std::string_view text) { return opening.starts_with(text); });
  };
  if (opening.empty()) throw bad_input("{}: is empty; a table needs a header and rows", name);
  if (opens_with({"<!doctype", "<html", "<?xml", "<table"})) {
    throw bad_input("{}: is a web page or XML, not a table; save it as CSV, or give the address of the raw file", name);
  }
  if (opens_with({"{\"", "{}", "{'", "[{", "[]"}) || ends_with_any(name, {".jsonl", ".ndjson", ".json"})) {
    return open_json_table(std::move(lines), std::move(name));
  }
  return open_csv_table(std::move(lines), std::move(name), options);
}

}  // namespace ommat
