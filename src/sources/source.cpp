#include "sources/source.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <set>

#include "base/ascii.h"
#include "base/byte_reading.h"
#include "base/clock_time.h"
#include "base/error.h"
#include "base/option.h"
#include "lerobot/dataset.h"
#include "media/document/page_ranges.h"
#include "media/part.h"
#include "sources/kinds.h"
#include "sources/names.h"
#include "sources/pages.h"
#include "storage/archive.h"
#include "tables/table.h"

namespace ommat {
namespace {

template <typename Element>
std::vector<Element> sorted_unique(const std::vector<Element>& values) {
  const std::set<Element> all(values.begin(), values.end());
  return {all.begin(), all.end()};
}

template <typename Value>
std::string setting_text(const std::optional<Value>& value) {
  return value ? fmt::format("{}", *value) : "";
}

std::unique_ptr<Source> open_single_file(const SourceOptions& options, SharedSource file, const std::stop_token& stop) {
  // The Hub's cache keeps a file under a name without its suffix.
  if (as_text(head_of(*file, 4)) == "PAR1") return open_table_source(options, std::move(file), stop);
  const std::string& location = options.location;
  if (sniff_archive(*file) || has_archive_suffix(location) || has_solid_archive_suffix(location)) {
    return open_archive_source(options, FileSet::one(location, std::move(file)), stop);
  }
  const MediaKind kind = sniff_media(*file);
  if (kind == MediaKind::video && (options.wants_frames() || (options.every && !options.unit))) {
    return open_video_frames_source(options, file, stop);
  }
  if (kind == MediaKind::unknown) {
    refuse_media(*file, shown_location(options.location), "a picture, a PDF, a video or a table");
  }
  return open_file_source(options, std::move(file));
}

std::unique_ptr<Source> open_by_content(const SourceOptions& options, const std::stop_token& stop) {
  const std::string& location = options.location;
  // A web server may answer for a folder with a page, so a remote name without a suffix is first tried as a dataset.
  const bool is_table = has_table_suffix(location);
  const bool is_file =
      is_table || has_media_suffix(location) || has_archive_suffix(location) || has_solid_archive_suffix(location);
  if (is_file || !is_remote(location) || location.find('?') != std::string::npos) {
    if (SharedSource file = find_source(location, {.stop = stop})) {
      return is_table ? open_table_source(options, std::move(file), stop)
                      : open_single_file(options, std::move(file), stop);
    }
  }
  if (!is_remote(location) && !std::filesystem::is_directory(full_location(location))) {
    throw bad_input("{}: no such file or folder; check the path", location);
  }
  SharedStore store = open_dataset_store(location, stop);
  if (is_dataset(*store)) return open_dataset_source(options, std::move(store));
  SharedSource file = is_remote(location) ? find_source(location, {.stop = stop}) : nullptr;
  if (file && (store->can_list() || sniff_media(*file) != MediaKind::unknown)) {
    return open_single_file(options, std::move(file), stop);
  }
  if (!store->can_list()) {
    if (is_file) throw bad_input("{}: the server has no such file; check the URL", shown_location(location));
    throw bad_input(
        "{}: is no media file, table or LeRobot dataset, and a web server's folder cannot be listed; check "
        "the address, or give a table of URLs",
        shown_location(location));
  }
  return open_folder_source(options, store, stop);
}

void refuse_inapplicable_options(const Source& source) {
  using Kind = Source::Kind;
  const SourceOptions& options = source.options();
  const Kind kind = source.kind();
  const bool is_dataset = source.is_dataset();
  const bool by_frame = source.is_by_frame();
  const auto refuse = [&](bool is_misused, const auto& name, std::string_view use) {
    if (is_misused) throw bad_input("{}: {} is only for {}; leave it out", shown_location(options.location), name, use);
  };
  refuse(options.column && !source.takes_column(), option::kColumn, "a table or a WebDataset");
  refuse(!options.cameras.empty() && !is_dataset, option::kCamera, "a LeRobot dataset");
  refuse(!options.pages.empty() && (is_dataset || by_frame), option::kPages, "PDF and TIFF files");
  refuse(options.episodes && !is_dataset, option::kEpisodes, "a LeRobot dataset");
  refuse(options.unit && !is_dataset && !by_frame && (kind != Kind::file || options.unit == ItemUnit::frame),
         option::kUnit, "a LeRobot dataset or videos");
  refuse(options.every_seconds && !by_frame, option::kEvery.with(options.every_text()),
         "videos, a folder of them or a LeRobot dataset");
  refuse(options.frames.fps && by_frame, option::kFps,
         fmt::format("whole videos, while {} thins out frames", option::kEvery));
  refuse(options.frames.max_frames && by_frame, option::kMaxFrames,
         fmt::format("whole videos, while {} counts frames", option::kLimit));
  refuse((options.frames.start || options.frames.end) && kind == Kind::frames,
         fmt::format("{} or {}", option::kStart, option::kEnd), "videos and " + option::kUnit.with("episode"));
}

}  // namespace

std::string file_version(std::uint64_t size, std::string_view version) { return fmt::format("{} {}", size, version); }

std::string file_version(const ByteSource& file) { return file_version(file.size(), version_of(file)); }

void require_few_files(const JobItem& item, std::size_t count) {
  if (count > kMaxPictures)
    throw bad_input("{}: has more files than the limit of {}; give fewer", item.id, kMaxPictures);
}

void SourceOptions::set_every(std::string_view text) {
  constexpr std::uint64_t kMostItems = std::numeric_limits<std::int64_t>::max();
  constexpr double kLeastSeconds = 0.001;
  constexpr double kMostSeconds = 1000.0 * 3600;
  const std::uint64_t count = ascii::to_number(text).value_or(0);
  const double seconds = parse_duration(text).value_or(0);
  every = count >= 1 && count <= kMostItems ? std::optional(static_cast<std::int64_t>(count)) : std::nullopt;
  every_seconds = seconds >= kLeastSeconds && seconds <= kMostSeconds ? std::optional(seconds) : std::nullopt;
  if (every || every_seconds) return;
  throw bad_input("{} is '{}'; give a whole number from 1, or a time with its unit from 1ms to 1000h, such as 2s",
                  option::kEvery, ascii::printable(text));
}

std::string SourceOptions::every_text() const {
  return every_seconds ? fmt::format("{}s", *every_seconds) : std::to_string(every.value_or(1));
}

std::vector<std::string> Source::Skipped::notes() const {
  std::vector<std::string> all;
  if (count == 1) all.push_back(fmt::format("skipped 1 file that is no picture or video: {}", example));
  if (count > 1)
    all.push_back(fmt::format("skipped {} files that are no pictures or videos, such as {}", count, example));
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

std::vector<std::string> Source::scan(const std::vector<std::string>& fields, const ItemVisitor& visit,
                                      const std::stop_token& stop) const {
  std::int64_t count = 0;
  const auto take = [&](JobItem item) {
    if (stop.stop_requested()) throw cancelled();
    visit(std::move(item));
    return ++count != options_.limit;
  };
  const Skipped skipped = list(fields, take, stop);
  if (count == 0 && has_solid_archive_suffix(skipped.example)) {
    throw bad_input("{}: holds {}, and only a zip or a plain tar can be read where it lies; unpack it first",
                    shown_location(options_.location), skipped.example);
  }
  if (count == 0) {
    const std::string notes = fmt::to_string(fmt::join(skipped.notes(), "; "));
    throw bad_input("{}: has nothing to ask about{}; give pictures, PDFs, videos, a table of them or a LeRobot dataset",
                    shown_location(options_.location), notes.empty() ? "" : " (" + notes + ")");
  }
  return skipped.notes();
}

std::optional<std::string> Source::path_of(const JobItem&) const { return address_of_location(name()); }

OpenedFile Source::open_only_file(const JobItem& item, const std::stop_token&) const {
  throw failure("{}: is no longer what was listed; run the job again", item.id);
}

Source::Source(SourceOptions options, Kind kind)
    : options_(std::move(options)), kind_(kind), name_(full_location(options_.location)) {}

Settings Source::settings() const {
  return {{option::kSource.flag, name()},
          {option::kColumn.flag, options_.column.value_or("")},
          {option::kEvery.flag, options_.every_text()},
          {option::kCamera.flag, fmt::format("{}", fmt::join(sorted_unique(options_.cameras), ","))},
          {option::kEpisodes.flag, options_.episodes ? format_episode_list(sorted_unique(*options_.episodes)) : ""},
          {option::kPages.flag, format_page_ranges(options_.pages)},
          {option::kUnit.flag, is_by_frame() ? "frame" : (kind() == Kind::episodes ? "episode" : "")},
          {option::kDetail.flag, detail_name(options_.detail)},
          {option::kFps.flag, setting_text(options_.frames.fps)},
          {option::kMaxFrames.flag, setting_text(options_.frames.max_frames)},
          {option::kStart.flag, setting_text(options_.frames.start)},
          {option::kEnd.flag, setting_text(options_.frames.end)}};
}

void Source::check_output(const std::filesystem::path& out) const {
  if (out.empty() || is_remote(out.string())) {
    throw bad_input("{} is '{}'; give a folder on this machine", option::kOut, shown_location(out.string()));
  }
  if (is_remote(options_.location)) return;
  const std::filesystem::path source = full_location(options_.location);
  const std::filesystem::path target = full_location(out.string());
  if (std::mismatch(source.begin(), source.end(), target.begin(), target.end()).first == source.end()) {
    throw bad_input("{} {} lies in the source {}, which is never written to; give a folder outside it", option::kOut,
                    out.string(), options_.location);
  }
  if (source.parent_path() == target && source.stem() == "labels") {
    throw bad_input("{} {} holds the source {}, which the results could replace; give another folder", option::kOut,
                    out.string(), options_.location);
  }
}

std::unique_ptr<Source> open_source(const SourceOptions& options, const std::stop_token& stop) {
  if (options.location.empty()) throw bad_input("the source is empty; give a path or a URL");
  if (options.every.value_or(1) < 1 || options.limit.value_or(1) < 1)
    throw bad_input("{} and {} start at 1", option::kEvery, option::kLimit);
  if (options.every_seconds && options.unit == ItemUnit::episode) {
    throw bad_input("{} makes an item of each frame; leave out {}, or thin out an episode's frames with {}",
                    option::kEvery.with(options.every_text()), option::kUnit, option::kFps);
  }
  std::unique_ptr<Source> source = open_by_content(options, stop);
  refuse_inapplicable_options(*source);
  return source->is_dataset() || source->is_by_frame() ? std::move(source) : with_pages(std::move(source));
}

Work reading_from(const Source& source, Work work) {
  work.read_in_order = [&source](JobItem& item, const std::stop_token& stop) { source.read_in_order(item, stop); };
  work.has_separate_hosts = source.kind() == Source::Kind::table;
  // A disk that is no longer mounted leaves an empty folder.
  const auto is_gone = [path = source.name()] {
    std::error_code absent;
    return std::filesystem::is_empty(path, absent) || absent;
  };
  // A table may have come through a pipe.
  const bool is_on_disk = !is_remote(source.options().location) && (source.kind() != Source::Kind::table || !is_gone());
  if (is_on_disk) work.is_source_gone = is_gone;
  return work;
}

}  // namespace ommat
