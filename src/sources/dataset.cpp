#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "admission/intake.h"
#include "base/error.h"
#include "base/frame_spacing.h"
#include "base/option.h"
#include "lerobot/dataset.h"
#include "lerobot/episode.h"
#include "media/part.h"
#include "sources/frame_items.h"
#include "sources/kinds.h"

namespace ommat {
namespace {

constexpr const char* kTaskField = "task";
constexpr std::size_t kEpisodesKeptLoaded = 4;
constexpr std::uint64_t kDecodedAheadBytes = 128 * kMiB;  // of all cameras together
constexpr std::uint64_t kMostFramesDecodedAhead = 64;

// For an episode that is stored as pictures, and so has no video to hand to the model.
constexpr double kEpisodePicturesFps = 1;
constexpr int kMostEpisodePictures = 16;

// Sorted, so that the rows' order does not follow that of the options.
Selection selection_of(const SourceOptions& options) {
  const std::set<std::string> cameras(options.cameras.begin(), options.cameras.end());
  Selection selection{.episodes = options.episodes};
  if (!cameras.empty()) selection.cameras.emplace(cameras.begin(), cameras.end());
  return selection;
}

// An item's location is its row in its episode.
class DatasetSource final : public Source {
 public:
  DatasetSource(const SourceOptions& given, SharedStore store)
      : Source(given, given.unit == ItemUnit::episode ? Kind::episodes : Kind::frames),
        store_(std::move(store)),
        dataset_(store_, selection_of(given)) {
    if (dataset_.cameras().empty())
      throw bad_input("{}: has no camera, so there is nothing to look at", store_->name());
    field_names_ = {kTaskField};
    ahead_.resize(dataset_.cameras().size());
  }

  void read_in_order(JobItem& item, const std::stop_token& stop) const override {
    const std::size_t camera = camera_of(item);
    if (kind() != Kind::frames || is_moment(item) || !dataset_.cameras()[camera].is_video) return;
    const std::scoped_lock lock(decoding_);
    DecodedFrames& ahead = ahead_[camera];
    const std::int64_t row = std::stoll(item.location);
    if (ahead.episode != item.episode_index || !ahead.frames.contains(row)) ahead = decode_from(item, row, stop);
    item.frame = std::move(ahead.frames[row]);
  }

  [[nodiscard]] std::vector<Part> media(const JobItem& item, const std::stop_token& stop) const override {
    if (item.frame) return {Pixels{item.id, item.frame, options().detail}};
    const std::shared_ptr<const Episode> episode = episode_of(item);
    const CameraFrames& camera_frames = *episode->cameras[camera_of(item)];
    if (kind() == Kind::frames) {
      const std::int64_t row = is_moment(item) ? steps_in(episode.get(), episode->length()).frame_at(*item.timestamp)
                                               : std::stoll(item.location);
      return {frame_at(camera_frames, row, item.id, stop)};
    }

    const std::optional<VideoSpan> span = camera_frames.video();
    if (!span) return evenly_spaced_pictures(*episode, camera_frames, item.id, stop);
    FrameChoice frames = options().frames;
    frames.start = std::max(span->start + frames.start.value_or(0), 0.0);
    frames.end = frames.end ? std::min(span->start + *frames.end, span->end) : span->end;
    return {Video{.name = span->name, .file = span->file, .detail = options().detail, .frames = frames}};
  }

 private:
  struct DecodedFrames {
    std::optional<std::int64_t> episode;
    std::map<std::int64_t, std::shared_ptr<const Image>> frames;  // by row
  };

  Skipped list(const std::vector<std::string>& fields, const Visit& visit, const std::stop_token&) const override {
    const Dataset rows_only(store_, {.cameras = std::vector<std::string>(), .episodes = options().episodes});
    const bool by_frame = kind() == Kind::frames;
    const std::vector<EpisodeEntry>& entries = rows_only.episodes();
    for (std::size_t position = 0; position < entries.size(); position += by_frame ? 1 : every()) {
      const EpisodeEntry& entry = entries[position];
      // A damaged episode's items are still listed, and each fails when it is read.
      const std::shared_ptr<const Episode> rows =
          by_frame || !fields.empty() ? unless_bad_input([&] { return rows_only.load(position); }) : nullptr;
      if (entry.length == 0) continue;
      const FrameSteps steps = steps_in(rows.get(), entry.length);
      for (auto row = by_frame ? steps.first() : std::optional<std::int64_t>(0); row;
           row = by_frame ? steps.after(*row) : std::nullopt) {
        JobItem item{.id = std::to_string(entry.index),
                     .content_version = std::to_string(entry.length),
                     .location = std::to_string(*row),
                     .episode_index = entry.index};
        if (rows && !fields.empty()) item.fields[kTaskField] = rows->task(*row);
        if (by_frame) set_frame_position(item, rows.get(), *row);
        if (by_frame) set_until(item, steps.until(*row));
        for (const Camera& camera : dataset_.cameras()) {
          JobItem view = item;
          view.id += "/" + camera.key;
          view.camera = camera.key;
          if (!visit(std::move(view))) return {};
        }
      }
    }
    return {};
  }

  // An episode whose rows cannot be read is taken to keep its rate.
  [[nodiscard]] FrameSteps steps_in(const Episode* rows, std::int64_t length) const {
    const auto time_of = [rows, length, period = 1 / dataset_.fps()](std::int64_t row) {
      if (rows == nullptr) return static_cast<double>(row) * period;
      return row < length ? rows->timestamps[static_cast<std::size_t>(row)] : rows->timestamps.back() + period;
    };
    return {options(), length, time_of};
  }

  static void set_frame_position(JobItem& item, const Episode* rows, std::int64_t row) {
    item.frame_index = rows != nullptr ? rows->integer("frame_index", row) : row;
    item.id += fmt::format("/{}", *item.frame_index);
    if (rows == nullptr) return;
    item.index = rows->integer("index", row);
    item.timestamp = rows->timestamps[static_cast<std::size_t>(row)];
  }

  [[nodiscard]] std::size_t camera_of(const JobItem& item) const {
    const auto found = std::ranges::find(dataset_.cameras(), item.camera.value_or(""), &Camera::key);
    if (found == dataset_.cameras().end())
      throw failure("{}: its camera is no longer in the dataset; run again", item.id);
    return static_cast<std::size_t>(found - dataset_.cameras().begin());
  }

  [[nodiscard]] std::shared_ptr<const Episode> episode_of(const JobItem& item) const {
    const std::scoped_lock lock(loading_);
    const std::int64_t index = *item.episode_index;
    for (const std::shared_ptr<const Episode>& episode : loaded_) {
      if (episode->index == index) return episode;
    }
    const std::vector<EpisodeEntry>& entries = dataset_.episodes();
    const auto found = std::ranges::lower_bound(entries, index, {}, &EpisodeEntry::index);
    if (found == entries.end() || found->index != index || std::stoll(item.location) >= found->length) {
      throw failure("{}: is no longer in the dataset; run again", item.id);
    }
    loaded_.push_back(dataset_.load(static_cast<std::size_t>(found - entries.begin())));
    if (loaded_.size() > kEpisodesKeptLoaded) loaded_.pop_front();
    return loaded_.back();
  }

  // Frames that cannot be decoded together are left null, and media() then tries each alone.
  [[nodiscard]] DecodedFrames decode_from(const JobItem& item, std::int64_t first, const std::stop_token& stop) const {
    DecodedFrames decoded{.episode = item.episode_index};
    try {
      const std::shared_ptr<const Episode> episode = episode_of(item);
      const CameraFrames& camera_frames = *episode->cameras[camera_of(item)];
      const std::uint64_t each = std::max<std::uint64_t>(frame_bytes(camera_frames.size(), /*is_depth=*/false), 1);
      const std::uint64_t ahead = std::min(kDecodedAheadBytes, media_budget().stats().budget / 4) / ahead_.size();
      const std::uint64_t most = std::clamp<std::uint64_t>(ahead / each, 1, kMostFramesDecodedAhead);
      std::vector<std::int64_t> rows;
      const FrameSteps steps = steps_in(episode.get(), episode->length());
      for (std::optional<std::int64_t> row = first; row && rows.size() < most; row = steps.after(*row)) {
        rows.push_back(*row);
        decoded.frames[*row] = nullptr;
      }
      const Reservation memory =
          reserve_for_decoding(item.id, camera_frames.working_bytes() + (rows.size() - 1) * each, stop);
      std::vector<Image> images = camera_frames.images(rows);
      for (std::size_t i = 0; i < rows.size(); ++i)
        decoded.frames[rows[i]] = std::make_shared<const Image>(std::move(images[i]));
    } catch (const Error& error) {
      if (error.fault() != Fault::bad_input) throw;
    }
    return decoded;
  }

  [[nodiscard]] Part frame_at(const CameraFrames& camera_frames, std::int64_t row, const std::string& name,
                              const std::stop_token& stop) const {
    const ByteView file = camera_frames.picture(row);
    if (!file.empty()) return Picture{name, std::make_shared<const Bytes>(file.begin(), file.end()), options().detail};
    const Reservation memory = reserve_for_decoding(name, camera_frames.working_bytes(), stop);
    return Pixels{name, std::make_shared<const Image>(std::move(camera_frames.images({&row, 1}).front())),
                  options().detail};
  }

  // Evenly spaced, with the first and the last.
  [[nodiscard]] std::vector<Part> evenly_spaced_pictures(const Episode& episode, const CameraFrames& camera_frames,
                                                         const std::string& name, const std::stop_token& stop) const {
    const FrameChoice& choice = options().frames;
    const auto row_at = [&](double seconds) {
      return std::min<std::int64_t>(std::llround(seconds * dataset_.fps()), episode.length());
    };
    const std::int64_t first = row_at(choice.start.value_or(0));
    const std::int64_t rows = (choice.end ? row_at(*choice.end) : episode.length()) - first;
    if (rows <= 0) throw bad_input("{}: has no frame between {} and {}", name, option::kStart, option::kEnd);
    const std::int64_t by_rate =
        std::llround(static_cast<double>(rows) / dataset_.fps() * choice.fps.value_or(kEpisodePicturesFps));
    const std::int64_t count = std::min<std::int64_t>(
        {std::max<std::int64_t>(by_rate, 2), rows, choice.max_frames.value_or(kMostEpisodePictures)});
    // A lone picture is the first, where spread_frames() would take the middle one.
    if (count == 1) return {frame_at(camera_frames, first, name, stop)};
    std::vector<Part> pictures;
    pictures.reserve(static_cast<std::size_t>(count));
    for (const std::int64_t row : spread_frames(rows, count))
      pictures.push_back(frame_at(camera_frames, first + row, name, stop));
    return pictures;
  }

  SharedStore store_;
  Dataset dataset_;

  mutable std::mutex loading_;
  mutable std::deque<std::shared_ptr<const Episode>> loaded_;

  mutable std::mutex decoding_;
  mutable std::vector<DecodedFrames> ahead_;  // for each camera
};

}  // namespace

std::unique_ptr<Source> open_dataset_source(const SourceOptions& options, SharedStore store) {
  return std::make_unique<DatasetSource>(options, std::move(store));
}

}  // namespace ommat
