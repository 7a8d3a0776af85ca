#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/ascii.h"
#include "base/byte_reading.h"
#include "base/json.h"
#include "base/option.h"
#include "media/part.h"
#include "sources/file_tree.h"
#include "sources/kinds.h"
#include "sources/names.h"
#include "sources/pages.h"
#include "sources/table_columns.h"
#include "storage/fetch.h"

namespace ommat {
namespace {

constexpr auto kMediaColumnNames = std::to_array<std::string_view>(
    {"image",   "image_path", "image_url", "image_file", "video",       "video_path", "video_url",
     "path",    "file",       "file_name", "file_path",  "url",         "uri",        "photo",
     "picture", "img",        "media",     "images",     "image_paths", "image_urls", "file_names"});

// In an object, in order of preference: stored bytes win over a path or a URL.
constexpr std::array kReferenceKeys = {"bytes", "path", "image", "images",   "image_url",
                                       "video", "url",  "src",   "file_name"};

// A stored picture with such a name is about the item's picture, and is not that picture.
constexpr std::array kDerivedPictureWords = {"mask", "thumb", "seg", "depth", "annot", "label"};

constexpr std::size_t kSampledRows = 200;
constexpr std::size_t kSampledBytes = 16 * kMiB;
constexpr std::size_t kShortestBase64 = 64;
constexpr std::size_t kSniffedBase64 = 1024;
constexpr std::string_view kBase64Prefix = "data:application/octet-stream;base64,";

bool is_stored_media(std::string_view data_url) {
  const std::size_t start = data_url.find(',') + 1;
  return unless_bad_input([&] {
    const Bytes head = decode_data_url(data_url.substr(0, start + kSniffedBase64), kSniffedBase64);
    return sniff_media(*borrowed_source(head)) != MediaKind::unknown;
  });
}

std::string reference_of(std::string_view text) {
  text = ascii::trim(text);
  const std::string_view start = text.substr(0, kSniffedBase64);
  const bool is_base64 = text.size() >= kShortestBase64 && start.find_first_of(" .:\\") == start.npos &&
                         is_stored_media(fmt::format("{}{}", kBase64Prefix, start));
  return is_base64 ? fmt::format("{}{}", kBase64Prefix, text) : std::string(text);
}

// Under other keys, as in a chat's messages, a text is only text.
void collect_references(const Json& value, bool names_files, std::vector<std::string>& found) {
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    if (!ascii::trim(text).empty() && (names_files || is_data_url(text))) found.push_back(reference_of(text));
    return;
  }
  if (!value.is_structured()) return;
  const std::size_t before = found.size();
  for (const char* key : kReferenceKeys) {
    if (found.size() == before) collect_references(json_at(value, key), true, found);
  }
  if (found.size() > before) return;
  for (const Json& inner : value) collect_references(inner, names_files && value.is_array(), found);
}

// What the sampled cells of one column held.
struct ColumnEvidence {
  std::size_t filled = 0;
  std::size_t files = 0;      // named with a media suffix, or stored
  std::size_t documents = 0;  // named as PDFs or as pages, and not counted among the files
  std::size_t stored = 0;
  std::size_t stored_media = 0;
  std::size_t remote = 0;
  std::size_t nested = 0;
  std::string example;  // a path

  void see(std::string_view cell) {
    cell = ascii::trim(cell);
    const std::vector<std::string> references = references_in(cell);
    if (references.empty()) return;
    const std::string& first = references.front();
    const bool is_stored = is_data_url(first);
    const std::optional<MemberAddress> member = MemberAddress::parse(first);
    ++filled;
    const std::string& name = member ? member->member : first;
    const bool is_document = !is_stored && (has_pdf_suffix(name) || PageName::of_reference(name));
    documents += is_document ? 1 : 0;
    files += is_stored || (!is_document && has_media_suffix(name)) ? 1 : 0;
    stored += is_stored ? 1 : 0;
    stored_media += is_stored && is_stored_media(first) ? 1 : 0;
    remote += is_remote(first) ? 1 : 0;
    nested += cell.find_first_of("[{") == 0 && first != cell ? 1 : 0;
    if (example.empty() && !is_stored) example = first;
  }

  [[nodiscard]] bool mostly(std::size_t count) const { return count > 0 && 2 * count >= filled; }
};

class MediaColumnSearch {
 public:
  MediaColumnSearch(Table& table, const SourceOptions& options)
      : table_(table), options_(options), evidence_(table.columns().size()), all_(evidence_.size()) {
    std::iota(all_.begin(), all_.end(), 0);
    for (const std::string_view name : kMediaColumnNames) {
      for (const std::size_t column : matching_columns(table.columns(), name, NameMatch::close))
        named_.push_back(column);
    }
  }

  MediaColumns run() {
    if (options_.column) {
      result_.columns = chosen_columns(*options_.column);
      table_.read_only(result_.columns);
    }
    sample();
    const std::optional<std::string> paths = path_column_of_results(table_);
    if (!options_.column) result_.columns = paths ? Columns{table_.column(*paths)} : detect();
    result_.is_stored = std::ranges::any_of(result_.columns, [this](std::size_t column) {
      const ColumnEvidence& seen = evidence_[column];
      return seen.stored > 0 || (seen.filled == 0 && table_.type_of(column) == CellType::binary);
    });
    return std::move(result_);
  }

 private:
  using Columns = std::vector<std::size_t>;

  // One name, or several with commas between them.
  [[nodiscard]] Columns chosen_columns(const std::string& given) const {
    const std::vector<std::string> names = split_at_commas(given);
    if (names.size() < 2 || table_.find_column(given)) return {table_.column(given)};
    Columns columns;
    for (const std::string& name : names) columns.push_back(table_.column(name));
    return columns;
  }

  // A column that starts with many empty cells may be the one, so the sample goes on until one is found.
  void sample() {
    std::size_t bytes = 0;
    const auto has_files = [](const ColumnEvidence& seen) { return seen.files > 0; };
    const auto is_unseen = [](const ColumnEvidence& seen) { return seen.filled == 0; };
    TableRow row;
    for (std::size_t rows = 1; table_.next(row); ++rows) {
      for (const std::size_t column : all_) {
        const std::optional<std::string>& cell = row.cells[column];
        if (cell) evidence_[column].see(*cell);
        if (cell) bytes += cell->size();
      }
      if (rows < kSampledRows && bytes < kSampledBytes) continue;
      if (options_.column || std::ranges::any_of(evidence_, has_files) || std::ranges::none_of(evidence_, is_unseen))
        return;
    }
  }

  [[nodiscard]] Columns mostly(const Columns& among, std::size_t ColumnEvidence::* count, bool is_wanted = true) const {
    Columns found = among;
    std::erase_if(found,
                  [&](std::size_t column) { return evidence_[column].mostly(evidence_[column].*count) != is_wanted; });
    return found;
  }

  // A column's values are better evidence than its name.
  Columns detect() {
    Columns found = with_stored_preferred(mostly(all_, &ColumnEvidence::files));
    if (const Columns plain = mostly(found, &ColumnEvidence::nested, false); !plain.empty() && !is_one_named(found)) {
      found = plain;
    }
    // Beside pictures, a column of PDFs says where those came from.
    if (found.empty()) found = mostly(named_, &ColumnEvidence::documents);
    if (found.empty()) found = named_;
    if (found.empty()) found = mostly(all_, &ColumnEvidence::documents);
    if (found.empty()) found = mostly(all_, &ColumnEvidence::remote);
    if (found.empty()) return found;
    if (Columns numbered = numbered_family(found); numbered.size() > 1) return numbered;
    if (found.size() == 1) return found;

    const std::vector<std::string>& names = table_.columns();
    if (!is_one_named(found)) {
      throw bad_input("{0}: both '{1}' and '{2}' may hold the files; choose one with {3}, or both with {4}",
                      table_.name(), names[found[0]], names[found[1]], option::kColumn,
                      option::kColumn.with(names[found[0]] + "," + names[found[1]]));
    }
    const std::size_t chosen = *std::ranges::find_first_of(found, named_);
    const std::string& other = names[found[found[0] == chosen ? 1 : 0]];
    result_.notes.push_back(fmt::format("{}: the files are those in '{}', and not those in '{}'; {} shows both",
                                        table_.name(), names[chosen], other,
                                        option::kColumn.with(names[chosen] + "," + other)));
    return {chosen};
  }

  [[nodiscard]] bool is_one_named(const Columns& columns) const {
    return std::ranges::count_if(columns,
                                 [this](std::size_t column) { return std::ranges::count(named_, column) > 0; }) == 1;
  }

  // Beside stored pictures, URLs and names of absent files only say where those came from.
  Columns with_stored_preferred(Columns found) {
    const auto is_other_data = [this](std::size_t column) {
      return evidence_[column].mostly(evidence_[column].stored) && evidence_[column].stored_media == 0;
    };
    if (!std::ranges::all_of(found, is_other_data)) std::erase_if(found, is_other_data);
    const Columns stored = mostly(found, &ColumnEvidence::stored);
    const auto is_derived = [this](std::size_t column) {
      const std::string name = ascii::lower(table_.columns()[column]);
      return std::ranges::any_of(kDerivedPictureWords,
                                 [&name](const char* word) { return name.find(word) != name.npos; });
    };
    if (std::ranges::all_of(stored, is_derived)) return found;
    std::erase_if(found, [&](std::size_t column) {
      if (std::ranges::count(stored, column) > 0) return false;
      const std::string location =
          unless_bad_input([&] { return resolve_location(table_.name(), evidence_[column].example); });
      return is_remote(location) || !unless_bad_input([&] { return find_source(location); });
    });
    return found;
  }

  // If all are like image_1 and image_2: every column of that kind, since the last may be empty in the sample.
  [[nodiscard]] Columns numbered_family(const Columns& found) const {
    const auto stem_of = [this](std::size_t column) {
      const std::string& name = table_.columns()[column];
      const std::size_t end = name.find_last_not_of("0123456789") + 1;
      return end == name.size() ? "" : ascii::lower(name.substr(0, end));
    };
    const std::string stem = stem_of(found.front());
    const auto is_other = [&](std::size_t column) { return stem.empty() || stem_of(column) != stem; };
    if (std::ranges::any_of(found, is_other)) return {};
    Columns family = all_;
    std::erase_if(family, [&](std::size_t column) {
      return is_other(column) || (evidence_[column].filled > 0 && std::ranges::count(found, column) == 0);
    });
    return family;
  }

  Table& table_;
  const SourceOptions& options_;
  std::vector<ColumnEvidence> evidence_;
  Columns all_;
  Columns named_;
  MediaColumns result_;
};

}  // namespace

TableOptions table_options_of(const SourceOptions& options, const std::stop_token& stop) {
  TableOptions how{.likely_columns = options.likely_columns, .stop = stop};
  if (options.column) {
    how.likely_columns.push_back(*options.column);
    for (std::string& name : split_at_commas(*options.column)) how.likely_columns.push_back(std::move(name));
  }
  how.likely_columns.insert(how.likely_columns.end(), kMediaColumnNames.begin(), kMediaColumnNames.end());
  return how;
}

std::vector<std::string> references_in(std::string_view cell) {
  cell = ascii::trim(cell);
  if (cell.empty()) return {};
  if ((cell.starts_with('[') && cell.ends_with(']')) || (cell.starts_with('{') && cell.ends_with('}'))) {
    // pandas writes a list into CSV as Python would.
    std::string text(cell);
    if (text.find('"') == std::string::npos) std::ranges::replace(text, '\'', '"');
    if (const Json value = json_or_discarded(text); !value.is_discarded()) {
      std::vector<std::string> found;
      collect_references(value, value.is_array(), found);
      return found;
    }
  }
  return {reference_of(cell)};
}

std::optional<std::string> path_column_of_results(const Table& table) {
  const auto has = [&table](const char* name) { return std::ranges::count(table.columns(), name) == 1; };
  if (!has("id") || !(has("finish_reason") || has("answered_by"))) return std::nullopt;
  // A schema's properties, which may have either name, come first.
  const auto last = std::find_if(table.columns().rbegin(), table.columns().rend(),
                                 [](const std::string& name) { return name == "path" || name == "item_path"; });
  return last == table.columns().rend() ? std::nullopt : std::optional(*last);
}

MediaColumns find_media_columns(Table& table, const SourceOptions& options) {
  return MediaColumnSearch(table, options).run();
}

}  // namespace ommat
