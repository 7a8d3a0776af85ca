#include "lerobot/dataset.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "base/json.h"
#include "base/option.h"
#include "lerobot/episode_reader.h"
#include "storage/store.h"

namespace ommat {

struct EpisodeLayout {
  std::size_t position = 0;
  RowsPlan rows;
  std::vector<VideoPlan> videos;
};

namespace {

bool has_first_video(const Store& store, const Metadata& meta, std::size_t position, std::size_t camera) {
  return !meta.cameras[camera].is_video || store.find(meta.video_file(position, camera)) != nullptr;
}

// `meta` has every camera still, so that the error can offer the others.
void require_cameras(const Store& store, const Metadata& meta, const std::optional<std::vector<std::string>>& chosen) {
  const auto first = std::ranges::find_if(meta.episodes, [](const EpisodeEntry& entry) { return entry.length > 0; });
  if (first == meta.episodes.end()) return;
  const auto position = static_cast<std::size_t>(first - meta.episodes.begin());

  std::vector<std::size_t> absent;
  for (std::size_t camera = 0; camera < meta.cameras.size(); ++camera) {
    if (chosen && std::ranges::count(*chosen, meta.cameras[camera].key) == 0) continue;
    if (!has_first_video(store, meta, position, camera)) absent.push_back(camera);
  }
  if (absent.empty()) return;

  std::vector<std::string_view> without, with;
  for (std::size_t camera = 0; camera < meta.cameras.size(); ++camera) {
    if (std::ranges::count(absent, camera) > 0) {
      without.emplace_back(meta.cameras[camera].key);
    } else if (has_first_video(store, meta, position, camera)) {
      with.emplace_back(meta.cameras[camera].key);
    }
  }
  throw Damage(flaw::kMissingFile, "{}: episode {} has no video of the camera{} '{}' ({} is missing); {}", store.name(),
               first->index, without.size() > 1 ? "s" : "", fmt::join(without, "', '"),
               meta.video_file(position, absent.front()),
               with.empty()
                   ? "get a whole copy, or choose other episodes"
                   : fmt::format("choose among {} with {}", fmt::join(with, ", "), option::kCamera.with("NAME")));
}

// An episode of length 0 is never loaded, so any rows that it does have would be lost silently.
void require_empty_episodes(const EpisodeReader& reader) {
  const std::vector<EpisodeEntry>& episodes = reader.meta().episodes;
  for (std::size_t position = 0; position < episodes.size(); ++position) {
    if (episodes[position].length == 0) std::ignore = reader.read_rows(position, reader.plan_rows(position), {});
  }
}

}  // namespace

bool is_dataset(const Store& store) { return store.find("meta/info.json") != nullptr; }

SharedStore open_dataset_store(const std::string& location, const std::stop_token& stop) {
  SharedStore tagged = open_store(location, {.preferred_revisions = dataset_revisions(), .stop = stop});
  if (tagged->revision().empty() || is_dataset(*tagged)) return tagged;
  return open_store(location, {.stop = stop});
}

Dataset::Dataset(std::shared_ptr<const Store> store, const Selection& selection) {
  const auto meta = std::make_shared<Metadata>(read_metadata(*store));
  if (selection.episodes) {
    meta->keep_episodes(*selection.episodes, store->name());
  } else {
    EpisodeReader(store, meta).require_all_listed();
  }
  require_cameras(*store, *meta, selection.cameras);
  if (selection.cameras) meta->keep_cameras(*selection.cameras, store->name());
  reader_ = std::make_unique<EpisodeReader>(std::move(store), meta);
  require_empty_episodes(*reader_);
}

Dataset::Dataset(std::shared_ptr<const Store> store, const Dataset& opened)
    : reader_(std::make_unique<EpisodeReader>(std::move(store), opened.reader_->shared_meta())) {}

Dataset::~Dataset() = default;

const std::string& Dataset::version() const { return reader_->meta().version; }
double Dataset::fps() const { return reader_->meta().fps; }
const std::vector<Camera>& Dataset::cameras() const { return reader_->meta().cameras; }
const std::vector<EpisodeEntry>& Dataset::episodes() const { return reader_->meta().episodes; }
std::int64_t Dataset::frames() const { return reader_->meta().starts.back(); }
std::string Dataset::stats_json() const { return read_statistics(reader_->store(), reader_->meta()); }

std::vector<std::string> Dataset::feature_names() const {
  std::vector<std::string> names;
  std::ranges::transform(reader_->meta().features, std::back_inserter(names), &Feature::name);
  return names;
}

std::string Dataset::features_json() const {
  Json features = Json::object();
  for (const Feature& feature : reader_->meta().features) {
    features[feature.name] = parse_json(feature.json, feature.name);
  }
  return to_text(features);
}

Dataset::Place Dataset::locate(std::int64_t frame) const {
  if (frame < 0 || frame >= frames()) {
    throw bad_input("{}: has no frame {}; the chosen episodes have {}", reader_->store().name(), frame, frames());
  }
  const std::vector<std::int64_t>& starts = reader_->meta().starts;
  const auto start = std::prev(std::ranges::upper_bound(starts, frame));
  return {static_cast<std::size_t>(start - starts.begin()), frame - *start};
}

EpisodePlan Dataset::plan(std::size_t position) const {
  const auto layout = std::make_shared<EpisodeLayout>(EpisodeLayout{position, reader_->plan_rows(position)});
  EpisodePlan plan{{}, layout};
  for (const ByteRange& range : layout->rows.ranges) {
    plan.parts.push_back({layout->rows.path, layout->rows.file->parquet.source(), range});
  }
  for (std::size_t camera = 0; camera < cameras().size(); ++camera) {
    if (!cameras()[camera].is_video || episodes()[position].length == 0) continue;
    const VideoPlan& video = layout->videos.emplace_back(reader_->plan_video(position, camera));
    plan.parts.push_back({video.path, video.file->source, video.range});
  }
  return plan;
}

std::shared_ptr<const Episode> Dataset::load(const EpisodePlan& plan, std::span<const SharedSource> parts) const {
  const EpisodeLayout& layout = *plan.layout;
  const std::size_t position = layout.position;
  const std::optional<RowBlock> rows = reader_->read_rows(position, layout.rows, parts);
  if (!rows) return std::make_shared<Episode>(Episode{episodes()[position].index});

  const auto episode = std::make_shared<Episode>(reader_->make_rows(position, *rows, nullptr));
  for (std::size_t camera = 0, video = 0; camera < cameras().size(); ++camera) {
    if (cameras()[camera].is_video) {
      episode->cameras.push_back(reader_->open_video(position, camera, layout.videos[video],
                                                     parts[layout.rows.ranges.size() + video], episode->timestamps,
                                                     nullptr));
      ++video;
    } else {
      episode->cameras.push_back(reader_->open_pictures(position, camera, *rows));
    }
  }
  return episode;
}

std::shared_ptr<const Episode> Dataset::load(std::size_t position) const {
  const EpisodePlan planned = plan(position);
  std::vector<SharedSource> files;
  std::ranges::transform(planned.parts, std::back_inserter(files), &FilePart::file);
  return load(planned, files);
}

}  // namespace ommat
