#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/ascii.h"
#include "sources/file_index.h"
#include "sources/folder.h"
#include "sources/kinds.h"
#include "sources/names.h"
#include "sources/table_columns.h"

namespace ommat {
namespace {

// Hugging Face's names: `file_name`, `file_names` for a list, or several that end in those.
std::vector<std::size_t> file_name_columns(const Table& table) {
  std::vector<std::size_t> found;
  for (std::size_t column = 0; column < table.columns().size(); ++column) {
    const std::string name = ascii::lower(table.columns()[column]);
    if (name == "file_name" || name == "file_names") return {column};
    if (name.ends_with("_file_name") || name.ends_with("_file_names")) found.push_back(column);
  }
  return found;
}

// An item is a row of a metadata file, with the files that it names. Pictures that no row names come last.
class MetadataSource final : public FolderSource {
 public:
  MetadataSource(SourceOptions given, SharedTree files, std::span<const std::string> tables,
                 const std::stop_token& stop)
      : FolderSource(std::move(given), std::move(files)) {
    for (const std::string& location : tables) {
      const std::unique_ptr<Table> table = open(location, stop);
      for (const std::string& note : table->notes()) add_note(note);
      if (columns_.media().empty()) {
        const std::vector<std::size_t> named = file_name_columns(*table);
        columns_.set_media(*table,
                           named.empty() || options().column ? find_media_columns(*table, options()).columns : named);
      }
      if (columns_.has_media_in(*table)) columns_.add(*table);
    }
    field_names_ = columns_.names();
    kept_columns_ = columns_.kept();
    takes_column_ = true;
  }

 private:
  [[nodiscard]] std::unique_ptr<Table> open(const std::string& location, const std::stop_token& stop) const {
    OpenedFile opened = tree().open(location);
    return open_table(std::move(opened.file), std::move(opened.name), table_options_of(options(), stop));
  }

  Skipped list(const std::vector<std::string>& fields, const Visit& visit, const std::stop_token& stop) const override {
    FileIndex files;
    std::vector<TreeFile> tables;
    const auto add = [&](const TreeFile& file) {
      files.add(file);
      if (is_metadata_file(file.path)) tables.push_back({.path = file.path, .location = file.location});
      return true;
    };
    tree().walk(add, stop);

    std::int64_t seen = 0;
    bool goes_on = true;
    const Visit thinned = [&](JobItem item) { return goes_on = seen++ % every() != 0 || visit(std::move(item)); };
    Occurrences absent;
    for (const TreeFile& table : tables) {
      if (goes_on) list_rows(table, fields, files, absent, thinned, stop);
    }

    Skipped skipped;
    Occurrences undescribed;
    files.for_each_unused([&](const TreeFile& file) {
      if (!goes_on) return false;
      if (!is_media_file(file, tree())) {
        skipped.add(file.path);
        return true;
      }
      undescribed.add(file.path);
      return thinned(item_of({&file, 1}));
    });
    absent.report("rows of the metadata that name no file of the source are skipped", skipped.others);
    undescribed.report("files with no row in the metadata have empty columns", skipped.others);
    return skipped;
  }

  void list_rows(const TreeFile& file, const std::vector<std::string>& fields, FileIndex& files, Occurrences& absent,
                 const Visit& visit, const std::stop_token& stop) const {
    const std::unique_ptr<Table> table = open(file.location, stop);
    if (!columns_.has_media_in(*table)) return;
    files.mark_used(file.path);
    const RowReader reader = columns_.reader(*table, fields);
    const std::filesystem::path folder = std::filesystem::path(file.path).parent_path();
    for (TableRow row; table->next(row);) {
      const std::vector<std::string> references = reader.references(row);
      std::vector<TreeFile> named;
      for (const std::string& reference : references) {
        std::optional<TreeFile> found = find(files, folder, reference);
        if (!found) break;
        named.push_back(*std::move(found));
      }
      for (const TreeFile& one : named) files.mark_used(one.path);
      if (named.empty() || named.size() < references.size()) {
        absent.add(references.empty() ? table->place_of(row) : references[named.size()]);
        continue;
      }
      JobItem item = item_of(named);
      item.fields = reader.fields(row);
      if (!visit(std::move(item))) return;
    }
  }

  // People also write paths as Windows does, from the disk's root, or without the class's folder.
  [[nodiscard]] std::optional<TreeFile> find(FileIndex& files, const std::filesystem::path& folder,
                                             std::string reference) const {
    if (std::optional<TreeFile> found = files.find((folder / reference).string())) return found;
    std::ranges::replace(reference, '\\', '/');
    std::filesystem::path path = (folder / reference).lexically_normal();
    if (path.is_absolute()) path = path.lexically_relative(name());
    if (std::optional<TreeFile> found = files.find(path.string())) return found;
    const std::optional<TreeFile> found = files.find_by_name(reference);
    return found && (folder.empty() || found->path.starts_with(folder.string() + "/")) ? found : std::nullopt;
  }

  TableColumns columns_;
};

}  // namespace

bool is_metadata_file(std::string_view path) {
  const std::string name = ascii::lower(path.substr(path.rfind('/') + 1));
  return (name == "metadata.csv" || name == "metadata.jsonl" || name == "metadata.parquet") && !is_system_file(path);
}

std::unique_ptr<Source> open_metadata_source(SourceOptions options, SharedTree tree,
                                             std::span<const std::string> tables, const std::stop_token& stop) {
  std::string why = "none of its columns names files, as one called file_name would";
  try {
    auto source = std::make_unique<MetadataSource>(options, tree, tables, stop);
    if (!source->field_names().empty()) return source;
  } catch (const Error& error) {
    // The pictures can be labelled without it, unless the user has asked for its columns.
    const bool is_needed = options.column || (!options.likely_columns.empty() && !options.allows_text_only);
    if (error.fault() != Fault::bad_input || is_needed) throw;
    why = error.what();
  }
  auto plain = std::make_unique<FolderSource>(std::move(options), std::move(tree));
  plain->add_note("the metadata file is not used: " + why);
  return plain;
}

}  // namespace ommat
