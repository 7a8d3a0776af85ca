#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/option.h"
#include "media/part.h"
#include "sources/kinds.h"
#include "storage/fetch.h"
#include "tables/table.h"

namespace ommat {
namespace {

constexpr auto kMediaColumnNames = std::to_array<std::string_view>(
    {"image", "image_path", "image_url", "image_file", "video", "video_path", "video_url", "path", "file", "file_name",
     "file_path", "url", "uri", "photo", "picture", "img", "media"});

constexpr std::size_t kSampledRows = 200;

std::string_view trimmed_cell(const TableRow& row, std::size_t column) {
  return row.cells[column] ? ascii::trim(*row.cells[column]) : "";
}

// The columns in which most values pass the test.
std::vector<std::size_t> columns_mostly(const std::vector<TableRow>& rows, std::size_t width,
                                        const std::function<bool(std::string_view)>& test) {
  std::vector<std::size_t> found;
  for (std::size_t column = 0; column < width; ++column) {
    std::size_t filled = 0;
    std::size_t passed = 0;
    for (const TableRow& row : rows) {
      const std::string_view value = trimmed_cell(row, column);
      filled += value.empty() ? 0 : 1;
      passed += !value.empty() && test(value) ? 1 : 0;
    }
    if (passed > 0 && 2 * passed >= filled) found.push_back(column);
  }
  return found;
}

// A column's values are better evidence than its name. If several columns qualify, the user must choose.
std::optional<std::size_t> find_media_column(Table& table) {
  std::vector<TableRow> rows;
  for (TableRow row; rows.size() < kSampledRows && table.next(row);) {
    constexpr std::size_t kSampledCellBytes = 4096;
    for (std::optional<std::string>& cell : row.cells) {
      if (cell && cell->size() > kSampledCellBytes) cell = cell->substr(0, kSampledCellBytes);
    }
    rows.push_back(row);
  }
  std::vector<std::size_t> named;
  for (const std::string_view name : kMediaColumnNames) {
    if (const std::optional<std::size_t> column = table.find_column(name)) named.push_back(*column);
  }
  const std::size_t width = table.columns().size();
  std::vector<std::size_t> found =
      columns_mostly(rows, width, [](std::string_view value) { return has_media_suffix(value) || is_data_url(value); });
  if (found.empty()) found = named;
  if (found.empty()) found = columns_mostly(rows, width, is_remote);
  if (found.size() < 2) return found.empty() ? std::nullopt : std::optional(found.front());

  const auto is_named = [&named](std::size_t column) { return std::ranges::count(named, column) > 0; };
  if (std::ranges::count_if(found, is_named) == 1) return *std::ranges::find_if(found, is_named);
  throw bad_input("{}: both '{}' and '{}' may hold the files; choose one with {}", table.name(),
                  table.columns()[found[0]], table.columns()[found[1]], option::kColumn);
}

class TableSource final : public Source {
 public:
  TableSource(SourceOptions given, SharedSource file, const std::stop_token& stop)
      : Source(std::move(given)), file_(std::move(file)), base_(options().location) {
    const std::unique_ptr<Table> table = open(stop);
    columns_ = table->columns();
    notes_ = table->notes();
    media_column_ = options().column ? table->column(*options().column) : find_media_column(*table);
    if (!media_column_ && !options().allows_text_only) {
      throw bad_input("{}: none of its columns ({}) seems to hold paths or URLs; name one with {}", table->name(),
                      fmt::join(columns_, ", "), option::kColumn);
    }
    // A bare list of files has no header, and its first file would be lost as one.
    if (media_column_ && has_media_suffix(columns_[*media_column_])) {
      throw bad_input("{}: starts with the file '{}' and not with a header; add a first line that names the columns",
                      table->name(), columns_[*media_column_]);
    }
    if (options().allows_text_only) id_column_ = table->find_column("id");
  }

  [[nodiscard]] Kind kind() const override { return Kind::table; }
  [[nodiscard]] std::vector<std::string> field_names() const override { return columns_; }
  [[nodiscard]] std::vector<std::string> notes() const override { return notes_; }

  [[nodiscard]] std::vector<Part> media(const JobItem& item, const std::stop_token& stop) const override {
    if (item.location.empty()) {
      if (options().allows_text_only) return {};
      throw bad_input("{}: has nothing in the column '{}'; give a path or a URL", item.id, columns_[*media_column_]);
    }
    if (is_data_url(item.location)) {
      const auto bytes = std::make_shared<const Bytes>(decode_data_url(item.location, kMaxPictureBytes));
      return {media_part(item.id, source_of(bytes), options().detail, options().frames)};
    }
    const std::string shown = shown_location(item.location);
    const SharedSource file = find(item.location, stop);
    if (!file) throw bad_input("{}: no such file; a path in a table starts at the table's folder", shown);
    return {media_part(shown, file, options().detail, options().frames)};
  }

 private:
  Skipped list(const std::vector<std::string>& fields, const std::function<bool(JobItem)>& visit,
               const std::stop_token& stop) const override {
    const std::unique_ptr<Table> table = open(stop);
    std::vector<std::size_t> field_columns;
    field_columns.reserve(fields.size());
    for (const std::string& field : fields) field_columns.push_back(table->column(field));

    TableRow row;
    for (std::int64_t index = 0; table->next(row); ++index) {
      if (index % every() != 0) continue;
      JobItem item{.location = std::string(media_column_ ? trimmed_cell(row, *media_column_) : ""), .index = index};
      if (!is_data_url(item.location)) item.id = item.location;
      if (item.id.empty() && id_column_) item.id = trimmed_cell(row, *id_column_);
      if (item.id.empty()) item.id = fmt::format("row {}", index);
      item.content_version = content_version_of(item.location, stop);
      for (std::size_t i = 0; i < fields.size(); ++i) item.fields[fields[i]] = row.cells[field_columns[i]].value_or("");
      if (!visit(std::move(item))) break;
    }
    return {};
  }

  [[nodiscard]] std::unique_ptr<Table> open(const std::stop_token& stop) const {
    TableOptions how{.likely_columns = options().likely_columns, .stop = stop};
    if (options().column) how.likely_columns.push_back(*options().column);
    how.likely_columns.insert(how.likely_columns.end(), kMediaColumnNames.begin(), kMediaColumnNames.end());
    return open_table(file_, shown_location(options().location), how);
  }

  [[nodiscard]] SharedSource find(std::string reference, const std::stop_token& stop) const {
    const std::string location = resolve_location(base_, reference);
    if (is_remote(base_) && !is_remote(location)) {
      throw bad_input("{}: a remote table may not name this machine's files; download the table first", reference);
    }
    SharedSource file = find_source(location, {.stop = stop});
    if (file || is_remote(reference) || reference.find('\\') == std::string::npos) return file;
    std::ranges::replace(reference, '\\', '/');  // as Windows writes paths
    return find(std::move(reference), stop);
  }

  // Remote files are not asked for their versions, which would cost a request for each row on every run.
  [[nodiscard]] std::string content_version_of(const std::string& reference, const std::stop_token& stop) const {
    if (is_data_url(reference)) return Hasher().add_field(reference).hex();
    if (reference.empty() || is_remote(reference) || is_remote(base_)) return "";
    const SharedSource file = unless_bad_input([&] { return find(reference, stop); });
    return file ? unless_bad_input([&] { return file_version(file->size(), version_of(*file)); }) : "";
  }

  SharedSource file_;
  std::string base_;
  std::vector<std::string> columns_;
  std::vector<std::string> notes_;
  std::optional<std::size_t> media_column_;
  std::optional<std::size_t> id_column_;  // names the rows that have no media
};

}  // namespace

std::unique_ptr<Source> open_table_source(SourceOptions options, SharedSource file, const std::stop_token& stop) {
  return std::make_unique<TableSource>(std::move(options), std::move(file), stop);
}

}  // namespace ommat
