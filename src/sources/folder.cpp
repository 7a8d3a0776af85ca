#include "sources/folder.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/byte_reading.h"
#include "media/part.h"
#include "sources/kinds.h"
#include "sources/names.h"

namespace ommat {
namespace {

// Remote files with these endings are not worth a request each.
constexpr auto kSidecarSuffixes = std::to_array<std::string_view>(
    {".txt", ".json", ".jsonl", ".xml", ".csv", ".md", ".yaml", ".yml", ".parquet", ".tar", ".zip", ".cls"});

}  // namespace

bool is_media_file(const TreeFile& file, const FileTree& tree) {
  if (is_system_file(file.path)) return false;
  if (has_media_suffix(file.path)) return true;
  const std::string name = ascii::lower(file.path);
  const auto ends_name = [&name](std::string_view suffix) { return name.ends_with(suffix); };
  constexpr std::uint64_t kSmallestMedia = 16;
  if (file.size < kSmallestMedia || (tree.is_remote() && std::ranges::any_of(kSidecarSuffixes, ends_name)))
    return false;
  const auto sniff = [&] {
    const SharedSource source = file.open ? file.open() : tree.open(file.location).file;
    const MediaKind kind = sniff_media(*source);
    // A tar or a mail that holds a PDF has the signature near its start too.
    if (kind == MediaKind::pdf) return as_text(head_of(*source, 5)) == "%PDF-";
    return kind == MediaKind::picture || kind == MediaKind::dicom || kind == MediaKind::video;
  };
  return unless_bad_input(sniff, true);
}

std::vector<Part> FolderSource::media(const JobItem& item, const std::stop_token&) const {
  const std::vector<std::string> locations = split_locations(item.location);
  require_few_files(item, locations.size());
  std::vector<Part> parts;
  std::vector<std::string> versions;
  for (const std::string& location : locations) {
    OpenedFile opened = tree_->open(location);
    if (!opened.version.empty()) versions.push_back(std::move(opened.version));
    if (versions.size() == locations.size()) item.media_version = join_versions(versions);
    parts.push_back(media_part(std::move(opened.name), std::move(opened.file), options().detail, options().frames));
  }
  return parts;
}

std::optional<std::string> FolderSource::path_of(const JobItem& item) const {
  std::vector<std::string> addresses = split_locations(item.location);
  for (std::string& address : addresses) address = tree_->address_of(address);
  return join_addresses(addresses);
}

bool FolderSource::may_be_document(const JobItem& item) const {
  return split_locations(item.location).size() == 1 && (has_document_suffix(item.id) || !has_media_suffix(item.id));
}

OpenedFile FolderSource::open_only_file(const JobItem& item, const std::stop_token&) const {
  return tree_->open(item.location);
}

JobItem FolderSource::item_of(std::span<const TreeFile> files) {
  std::vector<std::string> versions;
  std::vector<std::string> locations;
  for (const TreeFile& file : files) {
    versions.push_back(file.version);
    locations.push_back(file.location);
  }
  return {.id = id_of_path(files.front().path),
          .content_version = join_versions(versions),
          .location = join_locations(locations)};
}

Source::Skipped FolderSource::list(const std::vector<std::string>&, const Visit& visit,
                                   const std::stop_token& stop) const {
  Skipped skipped;
  // PDFs are counted apart, so that a job from when they were skipped keeps its other files.
  std::int64_t pdfs = 0;
  std::int64_t others = 0;
  const auto take = [&](const TreeFile& file) {
    std::int64_t& seen = every() > 1 && has_pdf_suffix(file.path) ? pdfs : others;
    if (is_media_file(file, *tree_)) return seen++ % every() != 0 || visit(item_of({&file, 1}));
    skipped.add(file.path);
    return true;
  };
  tree_->walk(take, stop);
  return skipped;
}

}  // namespace ommat
