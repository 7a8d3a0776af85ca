#include "lerobot/episode_reader.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "lerobot/camera_frames.h"
#include "lerobot/frame_match.h"
#include "storage/range_reader.h"
#include "storage/store.h"

namespace ommat {
namespace {

// A file of v2 holds one episode, so it is seldom wanted again.
std::size_t files_to_cache(const Metadata& meta) { return meta.is_v3 ? 1024 : 32; }

std::vector<double> episode_column(const RowBlock& block, const ParquetFile& file) {
  std::optional<std::vector<double>> indices = block.scalars("episode_index");
  if (!indices || !std::ranges::all_of(*indices, [](double index) { return as_count(index).has_value(); })) {
    throw Damage(flaw::kBadRows, "{}: needs a whole episode_index in every row; get a new copy", file.name());
  }
  return std::move(*indices);
}

std::vector<ParquetFile::Bounds> episodes_of_groups(const ParquetFile& file) {
  if (!file.has("episode_index")) {
    throw Damage(flaw::kBadRows, "{}: has no column 'episode_index'; get a new copy", file.name());
  }
  constexpr ParquetFile::Bounds kNone{std::numeric_limits<double>::infinity(), -1};
  std::vector<ParquetFile::Bounds> episodes(static_cast<std::size_t>(file.groups()), kNone);
  std::vector<int> unstated;
  for (int group = 0; group < file.groups(); ++group) {
    if (file.rows(group) == 0) continue;
    const std::optional<ParquetFile::Bounds> stated = file.bounds(group, "episode_index");
    if (!stated) unstated.push_back(group);
    episodes[static_cast<std::size_t>(group)] = stated.value_or(kNone);
  }
  auto group = unstated.begin();
  file.with([](std::string_view column) { return column == "episode_index"; })
      .read(unstated, [&](const RowBlock& block) {
        const auto [least, most] = std::ranges::minmax(episode_column(block, file));
        episodes[static_cast<std::size_t>(*group++)] = {least, most};
      });
  return episodes;
}

bool is_shared_group(const DataFile& file, int group) {
  if (file.episodes.empty()) return false;
  const ParquetFile::Bounds& bounds = file.episodes[static_cast<std::size_t>(group)];
  return bounds.least != bounds.most;
}

bool may_hold(const ParquetFile::Bounds& bounds, std::int64_t episode) {
  return bounds.least <= static_cast<double>(episode) && static_cast<double>(episode) <= bounds.most;
}

void append_rows_of(std::int64_t episode, const RowBlock& group, const ParquetFile& file, std::vector<RowBlock>& into) {
  const std::vector<double> owners = episode_column(group, file);
  const auto is_own = [episode](double owner) { return owner == static_cast<double>(episode); };
  for (auto first = std::ranges::find_if(owners, is_own); first != owners.end();) {
    const auto end = std::find_if_not(first, owners.end(), is_own);
    into.push_back(group.slice(first - owners.begin(), end - first));
    first = std::find_if(end, owners.end(), is_own);
  }
}

void note_odd_frames(const FrameMatch& match, FrameRange window, std::vector<Finding>& oddities) {
  if (match.is_paired) {
    oddities.push_back(
        {flaw::kLateClock,
         "the rows' clock and the video's start apart; their counts agree, so they are paired in order"});
  }
  if (std::ranges::adjacent_find(match.frames) != match.frames.end()) {
    oddities.push_back({flaw::kOddFrames, "some rows are so close in time that they share a frame"});
  }
  if (window.end - window.first > std::ssize(match.frames)) {
    oddities.push_back({flaw::kOddFrames, "the video has more frames than the episode has rows"});
  }
}

}  // namespace

EpisodeReader::EpisodeReader(std::shared_ptr<const Store> store, std::shared_ptr<const Metadata> meta)
    : store_(std::move(store)),
      meta_(std::move(meta)),
      data_files_(files_to_cache(*meta_), 64 * kMiB),
      video_files_(files_to_cache(*meta_), 64 * kMiB),
      shared_groups_(256, 256 * kMiB) {}

std::string EpisodeReader::name_of_rows(std::size_t position) const {
  return fmt::format("{}, episode {}", store_->name_of(meta_->data_path.expand(meta_->row_places[position].file)),
                     meta_->episodes[position].index);
}

std::string EpisodeReader::name_of_video(std::size_t position, std::size_t camera) const {
  return fmt::format("{}, episode {}", store_->name_of(meta_->video_file(position, camera)),
                     meta_->episodes[position].index);
}

std::shared_ptr<const DataFile> EpisodeReader::data_file(const std::string& path) const {
  return data_files_.get(path, [&] {
    SharedSource source = store_->find(path);
    if (!source) {
      throw Damage(flaw::kMissingFile, "{}: is missing; get a whole copy, or leave its episodes out",
                   store_->name_of(path));
    }
    const auto is_wanted = [&](std::string_view column) {
      return column != "__index_level_0__" && std::ranges::count(meta_->unread_cameras, column) == 0;
    };
    DataFile file{ParquetFile(std::move(source), store_->name_of(path), is_wanted)};
    if (!meta_->data_path.names_episode()) file.episodes = episodes_of_groups(file.parquet);
    return file;
  });
}

RowsPlan EpisodeReader::plan_rows(std::size_t position) const {
  const EpisodeEntry& episode = meta_->episodes.at(position);
  const RowPlace& place = meta_->row_places[position];
  if (place.span != episode.length) {
    throw Damage(
        flaw::kRowCount,
        "{}: episode {} has the length {}, but {} rows from dataset_from_index to dataset_to_index; fix it, or "
        "leave the episode out",
        store_->name_of("meta/episodes"), episode.index, episode.length, place.span);
  }
  RowsPlan plan{meta_->data_path.expand(place.file)};
  if (episode.length == 0 && !store_->find(plan.path)) return plan;
  plan.file = data_file(plan.path);

  const DataFile& file = *plan.file;
  std::vector<int> own;
  for (int group = 0; group < file.parquet.groups(); ++group) {
    if (!file.episodes.empty() && !may_hold(file.episodes[static_cast<std::size_t>(group)], episode.index)) continue;
    if (file.parquet.rows(group) == 0) continue;
    plan.groups.push_back(group);
    if (!is_shared_group(file, group)) own.push_back(group);
  }
  plan.ranges = file.parquet.ranges(own, 16 * kKiB);
  return plan;
}

std::optional<RowBlock> EpisodeReader::read_rows(std::size_t position, const RowsPlan& plan,
                                                 std::span<const SharedSource> parts) const {
  if (!plan.file) return std::nullopt;
  const EpisodeEntry& episode = meta_->episodes[position];
  const ParquetFile& parquet = plan.file->parquet;
  const RangeReader bytes(parquet.source(), plan.ranges, parts);

  std::vector<RowBlock> blocks;
  for (const int group : plan.groups) {
    if (!is_shared_group(*plan.file, group)) {
      parquet.read({&group, 1}, bytes, [&](RowBlock block) { blocks.push_back(std::move(block)); });
      continue;
    }
    const auto shared = shared_groups_.get(fmt::format("{}#{}", plan.path, group), [&] {
      RowBlock whole(nullptr);
      parquet.read({&group, 1}, [&](RowBlock block) { whole = std::move(block); });
      return whole;
    });
    append_rows_of(episode.index, *shared, parquet, blocks);
  }

  std::int64_t rows = 0;
  for (const RowBlock& block : blocks) rows += block.rows();
  if (rows != episode.length) {
    throw Damage(flaw::kRowCount, "{}: has {} rows, but meta/ gives it {}; get a whole copy, or leave the episode out",
                 name_of_rows(position), rows, episode.length);
  }
  return blocks.empty() ? std::nullopt : std::optional(RowBlock::join(blocks));
}

VideoPlan EpisodeReader::plan_video(std::size_t position, std::size_t camera) const {
  VideoPlan plan{meta_->video_file(position, camera)};
  plan.file = video_files_.get(plan.path, [&] {
    const SharedSource source = store_->find(plan.path);
    if (!source) {
      throw Damage(flaw::kMissingFile, "{}: is missing; get a whole copy, or leave out its episodes or the camera '{}'",
                   store_->name_of(plan.path), meta_->cameras[camera].key);
    }
    return VideoFile{source, index_video(*source, store_->name_of(plan.path))};
  });

  const std::string where = name_of_video(position, camera);
  if (!plan.file->index->track().is_addressable) {
    throw Damage(flaw::kDamagedFile, "{}: its frames cannot be fetched one by one; convert the video to MP4", where);
  }
  const FrameRange window = FrameMatcher(*plan.file->index, meta_->camera_files[camera].places[position],
                                         meta_->episodes[position].length, meta_->fps, where)
                                .window();
  plan.range = plan.file->index->range(window.first, window.end);
  if (plan.range.end() > plan.file->source->size()) {
    throw Damage(flaw::kDamagedFile, "{}: needs {} bytes of a file that is cut short at {}; get a whole copy", where,
                 plan.range.end(), plan.file->source->size());
  }
  return plan;
}

std::unique_ptr<const CameraFrames> EpisodeReader::open_video(std::size_t position, std::size_t camera,
                                                              const VideoPlan& plan, SharedSource part,
                                                              std::span<const double> timestamps,
                                                              std::vector<Finding>* oddities) const {
  const std::string where = name_of_video(position, camera);
  const CameraFiles& files = meta_->camera_files[camera];
  const FrameMatcher matcher(*plan.file->index, files.places[position], std::ssize(timestamps), meta_->fps, where);
  FrameMatch match = matcher.match(timestamps);
  if (oddities != nullptr) note_odd_frames(match, matcher.window(), *oddities);
  return video_frames(
      {plan.file->index, plan.file->source, std::move(part), std::move(match.frames), meta_->depth_of(camera)});
}

std::unique_ptr<const CameraFrames> EpisodeReader::open_pictures(std::size_t position, std::size_t camera,
                                                                 const RowBlock& rows) const {
  const std::string& key = meta_->cameras[camera].key;
  std::optional<std::vector<std::string>> files = rows.files(key);
  if (!files) {
    throw Damage(flaw::kNoFrame, "{}: has no pictures of the camera '{}'; choose another", name_of_rows(position), key);
  }
  return picture_frames(std::move(*files), fmt::format("{}, {}", name_of_rows(position), key), meta_->depth_of(camera));
}

void EpisodeReader::require_all_listed() const {
  const Metadata& meta = *meta_;
  const std::int64_t listed = std::ssize(meta.episodes);
  if (meta.total_episodes.value_or(0) <= listed && meta.total_frames.value_or(0) <= meta.starts.back()) return;

  // The first index that is not listed would lie in a file of its own, or after the episode before it.
  std::int64_t absent = 0;
  while (absent < listed && meta.episodes[static_cast<std::size_t>(absent)].index == absent) ++absent;
  const FileNumber before = absent > 0 ? meta.row_places[static_cast<std::size_t>(absent - 1)].file : FileNumber{};
  const auto holds_it = [&](FileNumber number) {
    const std::string path = meta.data_path.expand(number);
    if (!store_->find(path)) return false;
    return meta.data_path.names_episode() ||
           std::ranges::any_of(data_file(path)->episodes, [&](const auto& bounds) { return may_hold(bounds, absent); });
  };
  if (meta.data_path.names_episode()
          ? holds_it(meta.own_file(absent))
          : holds_it(before) || holds_it({before.chunk, before.file + 1}) || holds_it({before.chunk + 1, 0})) {
    throw Damage(
        flaw::kMetadata,
        "{}: meta/ lists {} episodes and lacks episode {}, which the data files have and info.json counts; get "
        "a whole copy, fix the totals, or name the episodes to read",
        store_->name(), listed, absent);
  }
}

}  // namespace ommat
