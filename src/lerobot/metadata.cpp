#include "lerobot/metadata.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <iterator>
#include <utility>

#include "storage/store.h"

namespace ommat {
namespace {

template <typename Value>
void keep_positions(std::vector<Value>& values, const std::vector<std::size_t>& positions) {
  if (values.empty()) return;
  std::vector<Value> kept;
  kept.reserve(positions.size());
  for (const std::size_t position : positions) kept.push_back(std::move(values[position]));
  values = std::move(kept);
}

}  // namespace

const Feature* Metadata::feature(std::string_view name) const {
  const auto found = std::ranges::find(features, name, &Feature::name);
  return found == features.end() ? nullptr : &*found;
}

std::optional<DepthScale> Metadata::depth_of(std::size_t camera) const {
  return cameras[camera].is_depth ? std::optional(depth_scales.at(cameras[camera].key)) : std::nullopt;
}

std::string Metadata::video_file(std::size_t position, std::size_t camera) const {
  return video_path.expand(camera_files[camera].places[position].file, cameras[camera].key);
}

void Metadata::reorder_episodes(const std::vector<std::size_t>& positions) {
  keep_positions(episodes, positions);
  keep_positions(row_places, positions);
  for (CameraFiles& files : camera_files) keep_positions(files.places, positions);
  starts = {0};
  starts.reserve(episodes.size() + 1);
  for (const EpisodeEntry& episode : episodes) starts.push_back(starts.back() + episode.length);
}

void Metadata::keep_episodes(std::vector<std::int64_t> indices, std::string_view dataset) {
  if (indices.empty()) throw bad_input("{}: the list of episodes is empty; name some, or give none for all", dataset);
  std::ranges::sort(indices);
  indices.erase(std::ranges::unique(indices).begin(), indices.end());
  std::vector<std::size_t> positions;
  positions.reserve(indices.size());
  for (const std::int64_t index : indices) {
    const auto found = std::ranges::lower_bound(episodes, index, {}, &EpisodeEntry::index);
    if (found == episodes.end() || found->index != index) {
      throw bad_input("{}: has no episode {}; its {} episodes run from {} to {}", dataset, index, episodes.size(),
                      episodes.front().index, episodes.back().index);
    }
    positions.push_back(static_cast<std::size_t>(found - episodes.begin()));
  }
  reorder_episodes(positions);
}

void Metadata::keep_cameras(const std::vector<std::string>& keys, std::string_view dataset) {
  std::vector<std::string> known;
  std::ranges::transform(cameras, std::back_inserter(known), &Camera::key);
  std::vector<std::size_t> positions;
  for (const std::string& key : keys) {
    const auto position = static_cast<std::size_t>(std::ranges::find(known, key) - known.begin());
    if (position == known.size()) {
      throw bad_input("{}: has no camera '{}'; {}", dataset, key,
                      known.empty() ? "it has none" : fmt::format("choose among {}", fmt::join(known, ", ")));
    }
    if (std::ranges::count(positions, position) == 0) positions.push_back(position);
  }
  std::ranges::copy_if(known, std::back_inserter(unread_cameras),
                       [&](const std::string& key) { return std::ranges::count(keys, key) == 0; });
  std::erase_if(features, [&](const Feature& each) { return std::ranges::count(unread_cameras, each.name) > 0; });
  keep_positions(cameras, positions);
  keep_positions(camera_files, positions);
}

Metadata read_metadata(const Store& store) {
  Metadata meta;
  read_info(store, meta);
  read_episode_table(store, meta);
  read_tasks(store, meta);
  return meta;
}

}  // namespace ommat
