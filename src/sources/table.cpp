#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "base/ascii.h"
#include "base/option.h"
#include "media/part.h"
#include "sources/kinds.h"
#include "sources/names.h"
#include "sources/pages.h"
#include "sources/references.h"
#include "sources/result_frames.h"
#include "storage/fetch.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxIdBytes = 8 * kKiB;

// The location of an item whose files stay in its row until its turn. That of any other is the references of its row.
struct RowLocation {
  static constexpr std::string_view kPrefix = " row ";  // No reference starts with a space.

  std::uint64_t row = 0;
  std::string version;
  std::string shard;

  [[nodiscard]] std::string text() const { return fmt::format("{}{}/{}/{}", kPrefix, row, version, shard); }

  static std::optional<RowLocation> parse(std::string_view text) {
    if (!text.starts_with(kPrefix)) return std::nullopt;
    text.remove_prefix(kPrefix.size());
    const std::size_t first = text.find('/');
    const std::size_t second = text.find('/', first + 1);
    const std::optional<std::uint64_t> row = ascii::to_number(text.substr(0, first));
    if (!row || second == text.npos) return std::nullopt;
    return RowLocation{*row, std::string(text.substr(first + 1, second - first - 1)),
                       std::string(text.substr(second + 1))};
  }
};

// One table, or the Parquet shards of a folder as one.
class TableSource final : public Source {
 public:
  TableSource(SourceOptions given, FileSet files, const std::stop_token& stop)
      : Source(std::move(given), Kind::table), files_(std::move(files)), is_sharded_(!files_.paths.front().empty()) {
    if (is_sharded_) {
      choose_shards(stop);
    } else {
      examine_table(*open("", files_.open(""), stop));
    }
    if (!columns_.binary().empty() && !options().allows_text_only) {
      add_note(fmt::format("the results leave out the other columns of bytes: {}",
                           shown_name(fmt::to_string(fmt::join(columns_.binary(), ", ")))));
    }
    field_names_ = columns_.names();
    kept_columns_ = columns_.kept();
    if (is_stored_ && !is_sharded_ && columns_.media().size() == 1) stored_media_field_ = columns_.media().front();
    takes_column_ = true;
  }

  [[nodiscard]] ParquetShards summary() const {
    return {.paths = files_.paths, .stores_media = is_stored_, .estimated_rows = estimated_rows_};
  }

  void read_in_order(JobItem& item, const std::stop_token& stop) const override {
    static_cast<void>(unless_bad_input([&] {
      if (const std::optional<RowLocation> at = RowLocation::parse(item.location)) {
        cells_.prepare(address_of(*at), opener_of(*at, stop));
      } else if (ResultFrames::is_frame(item)) {
        frames_.read_in_order(item, path_of(item).value_or(""), options(), stop);
      } else if (!is_data_url(item.location)) {
        for (const std::string& one : split_locations(item.location)) references_.read_in_order(base_of(""), one, stop);
      }
      return true;
    }));
  }

  [[nodiscard]] std::vector<Part> media(const JobItem& item, const std::stop_token& stop) const override {
    if (item.location.empty() && options().allows_text_only) return {};
    if (ResultFrames::is_frame(item)) return frames_.media(item, path_of(item).value_or(""), options(), stop);
    const std::optional<RowLocation> at = RowLocation::parse(item.location);
    const std::vector<std::string> references =
        at ? cells_.take(address_of(*at), opener_of(*at, stop)) : split_locations(item.location);
    require_few_files(item, references.size());

    std::vector<Part> parts;
    std::vector<std::string> versions;
    for (const std::string& reference : references) {
      for (OpenedFile& opened : references_.open(base_of(at ? at->shard : ""), reference, item.id, stop)) {
        if (!at && !opened.version.empty()) versions.push_back(std::move(opened.version));
        if (versions.size() == references.size()) item.media_version = join_versions(versions);
        parts.push_back(media_part(std::move(opened.name), std::move(opened.file), options().detail, options().frames));
      }
    }
    if (parts.empty()) {
      throw bad_input("{}: has nothing in the column '{}'; give a path or a URL", item.id,
                      fmt::join(columns_.media(), ","));
    }
    return parts;
  }

  [[nodiscard]] std::optional<std::string> path_of(const JobItem& item) const override {
    if (const std::optional<RowLocation> at = RowLocation::parse(item.location)) return address_of(*at).text();
    std::vector<std::string> addresses = split_locations(item.location);
    if (std::ranges::any_of(addresses, is_data_url)) {
      return address_of({.row = static_cast<std::uint64_t>(item.index.value_or(0))}).text();
    }
    if (addresses.empty() || addresses.front().size() > kMaxIdBytes) return std::nullopt;
    for (std::string& address : addresses) address = full_reference(base_of(""), address);
    return join_addresses(addresses);
  }

 private:
  // What stays the same for all rows of a file.
  struct Listing {
    RowLocation at;
    RowReader reader;
    std::string base;  // see base_of()
    bool leaves_media_unread = false;
    bool is_columnar = false;
    bool is_results = false;
    std::optional<std::size_t> id_column;
  };

  void examine_table(Table& table) {
    take_columns(table);
    if (columns_.media().empty() && table.has_loose_pictures()) {
      throw bad_input("{}: has pictures pasted into it, which cannot be read; give a column of their paths",
                      table.name());
    }
    if (columns_.media().empty() && !options().allows_text_only) {
      throw bad_input("{}: none of its columns ({}) seems to hold paths or URLs; name one with {}", table.name(),
                      fmt::join(table.columns(), ", "), option::kColumn);
    }
    // A bare list of files has no header, and its first file would be lost as one.
    if (const auto file = std::ranges::find_if(columns_.media(), has_media_suffix); file != columns_.media().end()) {
      throw bad_input("{}: starts with the file '{}' and not with a header; add a first line that names the columns",
                      table.name(), *file);
    }
  }

  void take_columns(Table& table) {
    const MediaColumns media = find_media_columns(table, options());
    if (is_sharded_ && media.columns.empty()) return;
    for (const std::string& note : table.notes()) add_note(note);
    for (const std::string& note : media.notes) add_note(note);
    is_stored_ = media.is_stored && table.is_columnar();
    columns_.set_media(table, media.columns);
    columns_.add(table);
  }

  // Shards whose names differ only from their first digit on have the same columns, so one of them is opened.
  void choose_shards(const std::stop_token& stop) {
    std::map<std::string, std::optional<std::uint64_t>> rows_by_group;  // nothing if it is about something else
    std::erase_if(files_.paths, [&](const std::string& path) {
      const auto [group, is_new] =
          rows_by_group.try_emplace(path.substr(0, path.find_first_of("0123456789", path.rfind('/') + 1)));
      if (is_new) {
        const std::unique_ptr<Table> table = open(path, files_.open(path), stop);
        if (columns_.media().empty()) take_columns(*table);
        if (columns_.has_media_in(*table)) group->second = table->row_count();
        if (group->second) columns_.add(*table);
      }
      estimated_rows_ += static_cast<std::int64_t>(group->second.value_or(0));
      return !group->second;
    });
  }

  Skipped list(const std::vector<std::string>& fields, const Visit& visit, const std::stop_token& stop) const override {
    std::int64_t index = 0;
    bool goes_on = true;
    Occurrences odd_shards;
    for (const std::string& shard : files_.paths) {
      if (!goes_on) break;
      const SharedSource file = files_.open(shard);
      const std::unique_ptr<Table> table = open(shard, file, stop);
      if (is_sharded_ && !columns_.covers(*table)) odd_shards.add(shard);
      Listing listing = start_listing(*table, fields);
      const bool names_folder = !table->paths_start_at().empty() && !is_remote(options().location);
      listing.base = names_folder ? table->paths_start_at() + "/" : base_of(shard);
      listing.at = {.version = FileSet::version_digest(*file), .shard = shard};
      for (TableRow row; goes_on && table->next(row); ++index, ++listing.at.row) {
        if (index % every() != 0) continue;
        JobItem item = item_of(row, listing, stop);
        item.index = index;
        if (listing.is_results) ResultFrames::mark_frame(item, *table, row);
        if (listing.is_results) mark_page_of_results(item);
        goes_on = visit(std::move(item));
      }
    }
    Skipped skipped;
    odd_shards.report("shards whose columns differ from the first one's keep only the values that fit those",
                      skipped.others);
    return skipped;
  }

  // The name of an item's only file, if that lies outside the table.
  static std::optional<std::string> only_file_of(const JobItem& item) {
    const std::string& location = item.location;
    if (location.empty() || location.find('\0') != std::string::npos || RowLocation::parse(location) ||
        is_data_url(location) || CellAddress::parse(location) || ResultFrames::is_frame(item)) {
      return std::nullopt;
    }
    const std::optional<MemberAddress> member = MemberAddress::parse(location);
    return member ? member->member : location;
  }

  // Looking into every remote file would cost a request for each row on every run.
  [[nodiscard]] bool may_be_document(const JobItem& item) const override {
    const std::optional<std::string> file = only_file_of(item);
    return file && (has_document_suffix(*file) || (!has_media_suffix(*file) && !item.content_version.empty()));
  }

  [[nodiscard]] OpenedFile open_only_file(const JobItem& item, const std::stop_token& stop) const override {
    return references_.open(base_of(""), item.location, item.id, stop).front();
  }

  // A page's `path` is that of its whole file, and its id has its number.
  static void mark_page_of_results(JobItem& item) {
    const std::optional<std::string> file = only_file_of(item);
    const std::optional<PageName> name = PageName::of_id(item.id);
    if (!file || !name || file_name_of(item.id) == file_name_of(*file)) return;
    if (has_document_suffix(name->file) || file_name_of(name->file) == file_name_of(*file)) set_page(item, name->page);
  }

  // Shards may be far too large to read twice, so their stored files take the version of the whole shard.
  [[nodiscard]] Listing start_listing(Table& table, const std::vector<std::string>& fields) const {
    Listing listing{
        .reader = columns_.reader(table, fields),
        .leaves_media_unread = is_sharded_ && is_stored_,
        .is_columnar = table.is_columnar(),
        .is_results = columns_.media().size() == 1 && columns_.media().front() == path_column_of_results(table)};
    if (listing.is_results || options().allows_text_only) listing.id_column = table.find_column("id");
    if (listing.leaves_media_unread) {
      std::vector<std::size_t> columns;
      columns.reserve(listing.reader.field_columns.size());
      for (const auto& [name, column] : listing.reader.field_columns) columns.push_back(column);
      table.read_only(columns);
    }
    return listing;
  }

  [[nodiscard]] JobItem item_of(const TableRow& row, const Listing& listing, const std::stop_token& stop) const {
    const RowLocation& at = listing.at;
    JobItem item{.id = is_sharded_ ? fmt::format("{}/{}", id_of_path(at.shard), at.row) : fmt::format("row {}", at.row),
                 .content_version = at.version,
                 .location = at.text(),
                 .fields = listing.reader.fields(row)};
    if (listing.leaves_media_unread) return item;

    std::vector<std::string> references = listing.reader.references(row);
    const bool is_named = !references.empty() && !is_data_url(references[0]) && references[0].size() <= kMaxIdBytes;
    if (is_named) item.id = references[0];
    if (listing.id_column && (listing.is_results || !is_named)) {
      const std::string id(ascii::trim(row.cells[*listing.id_column].value_or("")));
      if (!id.empty()) item.id = id;
    }

    const std::optional<PageName> page =
        is_named && references.size() == 1 ? PageName::of_reference(references[0]) : std::nullopt;
    if (page) references[0] = page->file;

    const std::string& base = listing.base;
    std::vector<std::string> versions;
    for (std::string& reference : references) {
      versions.push_back(References::version_of(base, reference, stop));
      if (base != base_of("") && !is_data_url(reference)) reference = full_reference(base, reference);
    }
    item.content_version = join_versions(versions);

    // An empty list or an absent stored picture is no row of text alone. It fails when its turn comes.
    const auto is_filled = [&row](std::size_t column) { return !ascii::trim(row.cells[column].value_or("")).empty(); };
    const bool stays_in_row = references.empty()
                                  ? is_stored_ || std::ranges::any_of(listing.reader.media_columns, is_filled)
                                  : listing.is_columnar && std::ranges::any_of(references, is_data_url);
    if (!stays_in_row) item.location = join_locations(references);
    if (page) set_page(item, page->page);
    return item;
  }

  // One that cannot be followed stays as it is, and fails when its turn comes.
  static std::string full_reference(const std::string& base, const std::string& reference) {
    return unless_bad_input([&] { return References::address_of(base, reference); }, reference);
  }

  // The location that a file's relative paths are resolved against.
  [[nodiscard]] std::string base_of(const std::string& shard) const {
    if (!is_sharded_) return options().location;
    return shard.empty() ? files_.root + "/" : files_.location_of(shard);
  }

  [[nodiscard]] std::unique_ptr<Table> open(const std::string& shard, SharedSource file,
                                            const std::stop_token& stop) const {
    return open_table(std::move(file), shown_location(base_of(shard)), table_options_of(options(), stop));
  }

  [[nodiscard]] CellAddress address_of(const RowLocation& at) const {
    return {address_of_location(files_.location_of(at.shard)), at.row, columns_.media()};
  }

  [[nodiscard]] StoredCells::Opener opener_of(const RowLocation& at, const std::stop_token& stop) const {
    return [this, &at, &stop] { return open(at.shard, files_.open(at.shard, at.version), stop); };
  }

  FileSet files_;
  bool is_sharded_;
  TableColumns columns_;
  bool is_stored_ = false;  // Parquet with the files in its cells
  std::int64_t estimated_rows_ = 0;
  mutable StoredCells cells_;
  mutable References references_;
  mutable ResultFrames frames_;
};

}  // namespace

std::unique_ptr<Source> open_table_source(const SourceOptions& options, SharedSource file,
                                          const std::stop_token& stop) {
  return std::make_unique<TableSource>(options, FileSet::one(options.location, std::move(file)), stop);
}

ParquetShards open_parquet_shards(const SourceOptions& options, FileSet files, const std::stop_token& stop) {
  auto source = std::make_unique<TableSource>(options, std::move(files), stop);
  ParquetShards shards = source->summary();
  if (!shards.paths.empty()) shards.source = std::move(source);
  return shards;
}

}  // namespace ommat
