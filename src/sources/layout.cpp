// Decides what a folder or an archive is: pictures, pictures with metadata, or the shards of a dataset.
#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <utility>

#include "base/ascii.h"
#include "sources/folder.h"
#include "sources/kinds.h"
#include "sources/names.h"
#include "storage/archive.h"

namespace ommat {
namespace {

// A folder with this many is one of pictures, whatever else it holds.
constexpr std::int64_t kSurveyedPictures = 1000;
constexpr std::int64_t kSniffedPictures = 8;
constexpr std::int64_t kMostPapers = 3;  // PDFs that may only describe a dataset
constexpr std::size_t kMaxMetadataSurveyed = 16;
constexpr auto kIllustrationNames =
    std::to_array<std::string_view>({"banner", "logo", "teaser", "cover", "preview", "thumbnail"});

struct Survey {
  std::int64_t photos = 0;  // the pictures and videos that are not named as a dataset's illustrations
  std::string first_photo;
  std::string last_photo;
  std::vector<std::string> parquet_files;
  std::vector<std::string> archives;
  std::vector<std::string> metadata;  // locations
  bool has_card = false;
  std::int64_t files = 0;
  std::string other_file;  // a picture, if there is one

  [[nodiscard]] bool is_whole() const { return photos < kSurveyedPictures; }
};

bool is_illustration(const std::string& path) {
  const std::string stem = ascii::lower(std::filesystem::path(path).stem().string());
  return std::ranges::count(kIllustrationNames, stem) > 0;
}

Survey survey_of(const FileTree& tree, bool stops_early, const std::stop_token& stop) {
  Survey survey;
  std::int64_t pdfs = 0;
  const auto see = [&](const TreeFile& file) {
    if (is_system_file(file.path)) return true;
    ++survey.files;
    const std::string path = ascii::lower(file.path);
    survey.has_card = survey.has_card || path == "readme.md";
    const bool is_unnamed = !std::filesystem::path(path).has_extension();
    if (is_metadata_file(path)) {
      if (survey.metadata.size() < kMaxMetadataSurveyed) survey.metadata.push_back(file.location);
    } else if (path.ends_with(".parquet")) {
      survey.parquet_files.push_back(file.path);
    } else if (has_archive_suffix(path)) {
      survey.archives.push_back(file.path);
    } else if (survey.photos < kSniffedPictures ? is_media_file(file, tree) : is_unnamed || has_media_suffix(path)) {
      survey.other_file = file.path;
      if (is_illustration(path) || (has_pdf_suffix(path) && ++pdfs <= kMostPapers)) return true;
      if (survey.photos++ == 0) survey.first_photo = file.path;
      survey.last_photo = file.path;
    } else if (survey.other_file.empty()) {
      survey.other_file = file.path;
    }
    return survey.is_whole() || !stops_early;
  };
  tree.walk(see, stop);
  return survey;
}

// Where the survey stopped early, the folders above its pictures and the splits beside those are asked.
std::vector<std::string> probe_for_metadata(const Store& store, const Survey& survey) {
  std::set<std::filesystem::path> folders{""};
  for (const std::string& photo : {survey.first_photo, survey.last_photo}) {
    for (auto folder = std::filesystem::path(photo).parent_path(); !folder.empty(); folder = folder.parent_path()) {
      folders.insert(folder);
      if (!is_split_name(folder.filename().string())) continue;
      for (const char* split : {"train", "validation", "val", "test"}) folders.insert(folder.parent_path() / split);
    }
  }
  std::vector<std::string> found = survey.metadata;
  for (const std::filesystem::path& folder : folders) {
    for (const char* name : {"metadata.csv", "metadata.jsonl", "metadata.parquet"}) {
      const std::string path = (folder / name).string();
      // A bucket may refuse to say that a file is absent, and what it does hold is in its listing.
      const auto is_there = [&] { return store.find(path) != nullptr; };
      if (std::ranges::count(found, path) == 0 && unless_bad_input(is_there)) found.push_back(path);
    }
  }
  return found;
}

// Beside photos, a table or an archive is a stray unless it is named as the files of a published dataset are.
std::vector<std::string> likely_shards(std::vector<std::string> paths, const Survey& survey) {
  if (survey.photos == 0) return paths;
  std::erase_if(paths, [&survey](const std::string& path) {
    const std::string name = file_name_of(path);
    if (survey.has_card) return !is_shard_name(name) && !mentions_split(name);
    return !is_shard_name(name) || ascii::lower(name).ends_with(".zip");
  });
  const bool is_alone = paths.size() == 1 && !survey.has_card && paths.front().find("-of-") == std::string::npos;
  return is_alone ? std::vector<std::string>() : paths;
}

bool has_more_pictures_than(const FileTree& tree, std::int64_t count, const std::stop_token& stop) {
  const auto see = [&](const TreeFile& file) { return (count -= is_media_file(file, tree) ? 1 : 0) >= 0; };
  tree.walk(see, stop);
  return count < 0;
}

// "train-00003-of-00016.parquet" says how many there should be.
void note_missing_shards(Source& source, const std::vector<std::string>& paths) {
  for (auto first = paths.begin(); first != paths.end();) {
    const std::size_t of = first->rfind("-of-");
    const std::string prefix =
        first->substr(0, of == std::string::npos ? of : first->find_last_not_of("0123456789", of - 1) + 1);
    const auto end =
        std::find_if(first + 1, paths.end(), [&](const std::string& path) { return !path.starts_with(prefix); });
    const std::string rest = of == std::string::npos ? "" : first->substr(of + 4);
    const std::uint64_t expected = ascii::to_number(rest.substr(0, rest.find_first_not_of("0123456789"))).value_or(0);
    if (std::cmp_less(end - first, expected)) {
      source.add_note(fmt::format("only {} of the {} shards {}* are there", end - first, expected, shown_name(prefix)));
    }
    first = end;
  }
}

std::unique_ptr<Source> with_shard_notes(std::unique_ptr<Source> source, const std::vector<std::string>& paths,
                                         std::string_view noun, const Survey& survey) {
  std::string example = survey.other_file;
  for (const auto* others : {&survey.archives, &survey.parquet_files}) {
    const auto unused =
        std::ranges::find_if(*others, [&](const auto& path) { return !std::ranges::binary_search(paths, path); });
    if (unused != others->end() && survey.photos == 0) example = *unused;
  }
  const Occurrences others{survey.files - std::ssize(paths), example.empty() ? "the metadata" : shown_name(example)};
  std::vector<std::string> notes;
  others.report(fmt::format("the items are those of {} {}{}, so other files are skipped", paths.size(), noun,
                            paths.size() == 1 ? "" : "s"),
                notes);
  for (std::string& note : notes) source->add_note(std::move(note));
  note_missing_shards(*source, paths);
  return source;
}

// Null if the folder's own pictures are what it is about. Stored pictures win over a table of their URLs.
std::unique_ptr<Source> open_shards(const SourceOptions& options, const SharedStore& store, const Survey& survey,
                                    const std::stop_token& stop) {
  const auto set_of = [&](std::vector<std::string> paths) {
    return FileSet::in_folder(options.location, store, std::move(paths));
  };
  std::vector<std::string> tables = likely_shards(survey.parquet_files, survey);
  // In a job's folder, the other tables are about the same items.
  if (std::ranges::count(tables, "labels.parquet") > 0) tables = {"labels.parquet"};
  const FileSet archives = set_of(likely_shards(survey.archives, survey));
  const bool has_archives =
      !archives.paths.empty() && has_more_pictures_than(*archive_tree(archives), survey.photos, stop);

  ParquetShards shards = tables.empty() ? ParquetShards() : open_parquet_shards(options, set_of(tables), stop);
  if (shards.source &&
      (shards.stores_media ? shards.estimated_rows > survey.photos : survey.photos == 0 && !has_archives)) {
    return with_shard_notes(std::move(shards.source), shards.paths, "Parquet file", survey);
  }
  return has_archives
             ? with_shard_notes(open_archive_source(options, archives, stop), archives.paths, "archive", survey)
             : nullptr;
}

}  // namespace

std::unique_ptr<Source> open_folder_source(const SourceOptions& options, const SharedStore& store,
                                           const std::stop_token& stop) {
  const SharedTree tree = folder_tree(options.location, store);
  if (options.wants_frames()) return open_video_frames_source(options, tree);
  const Survey survey = survey_of(*tree, /*stops_early=*/true, stop);
  if (std::unique_ptr<Source> shards = survey.is_whole() ? open_shards(options, store, survey, stop) : nullptr) {
    return shards;
  }
  const std::vector<std::string> metadata = survey.is_whole() ? survey.metadata : probe_for_metadata(*store, survey);
  if (!metadata.empty()) return open_metadata_source(options, tree, metadata, stop);
  return std::make_unique<FolderSource>(options, tree);
}

std::unique_ptr<Source> open_archive_source(const SourceOptions& options, FileSet archives,
                                            const std::stop_token& stop) {
  const bool is_tar = sniff_archive(*archives.open(archives.paths.front())) == ArchiveFormat::tar;
  // A zip's directory is quick to read, while a tar would have to be read through.
  const bool stops_early = is_tar && (archives.paths.size() > 1 || is_remote(archives.root));
  const SharedTree tree = archive_tree(std::move(archives));
  if (options.wants_frames()) return open_video_frames_source(options, tree);
  if (std::unique_ptr<Source> samples = is_tar ? open_webdataset_source(options, tree, stop) : nullptr) return samples;
  const Survey survey = survey_of(*tree, stops_early, stop);
  if (!survey.metadata.empty()) return open_metadata_source(options, tree, survey.metadata, stop);
  return std::make_unique<FolderSource>(options, tree);
}

}  // namespace ommat
