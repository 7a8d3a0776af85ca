#include "stream/stream.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/threads.h"
#include "lerobot/episode.h"
#include "stream/pipeline.h"

namespace ommat {
namespace {

constexpr std::size_t kIdentityDigits = 16;

void check_share(const StreamShare& share) {
  const SpanLayout& layout = share.layout;
  if (layout.ranks == 0 || layout.workers == 0 || layout.workers > kMaxSpans / layout.ranks) {
    throw bad_input("{} ranks of {} workers are too few or too many; give from 1 to {} in all", layout.ranks,
                    layout.workers, kMaxSpans);
  }
  if (share.rank >= layout.ranks || share.worker >= layout.workers) {
    throw bad_input("the rank is {} and the world size {}; give a rank from 0 to {}", share.rank, layout.ranks,
                    layout.ranks - 1);
  }
}

void check_options(const StreamOptions& options) {
  check_share(options.share);
  if (options.coverage == Coverage::sampled && !options.order.shuffle) {
    throw bad_input("sampled coverage draws at random, so it cannot read in order; shuffle, or use exact coverage");
  }
  if (options.fetch_workers.value_or(1) * options.subranges > kMaxStreamThreads) {
    throw bad_input("{} fetch workers of {} sub-ranges each are too many connections; lower one, to make at most {}",
                    options.fetch_workers.value_or(1), options.subranges, kMaxStreamThreads);
  }
}

// What tells one dataset from another, and stays the same wherever it is copied.
void identify(const Dataset& dataset, StreamState& state) {
  Hasher episodes;
  Hasher content;
  for (const EpisodeEntry& episode : dataset.episodes()) {
    episodes.add_number(static_cast<std::uint64_t>(episode.index));
    content.add_number(static_cast<std::uint64_t>(episode.length));
  }
  state.cameras.clear();
  for (const Camera& camera : dataset.cameras()) state.cameras.push_back(camera.key);
  std::ranges::sort(state.cameras);
  std::vector<std::string> names = dataset.feature_names();
  std::ranges::sort(names);
  for (const std::string& name : names) {
    if (!std::ranges::binary_search(state.cameras, name)) content.add_field(name);
  }
  state.dataset = content.add_field(fmt::format("{}", dataset.fps())).hex().substr(0, kIdentityDigits);
  state.episodes = episodes.hex().substr(0, kIdentityDigits);
}

std::shared_ptr<const Dataset> open_dataset_at(const std::string& location, const Selection& selection,
                                               const std::stop_token& stop, std::string& revision,
                                               std::string& pinned_location) {
  const SharedStore store = open_store(location, {dataset_revisions(), revision, stop});
  auto dataset = std::make_shared<const Dataset>(store, selection);
  revision = store->revision();
  // A web server's address may hold credentials, which the pinned one leaves out.
  pinned_location = is_remote(location) ? location : store->pinned_location();
  return dataset;
}

StreamOptions with_defaults(StreamOptions options) {
  constexpr int kMostThreads = 8;
  const auto workers = static_cast<int>(options.share.layout.workers);
  if (!options.threads) options.threads = std::clamp(default_threads() / workers, 1, kMostThreads);
  if (!options.fetch_workers) options.fetch_workers = std::max(kStreamConnections / options.subranges / workers, 1);
  if (options.coverage == Coverage::sampled) {
    options.prefetch_episodes = std::max<std::size_t>(options.prefetch_episodes, 1);
  }
  return options;
}

}  // namespace

// For read() and stats_json().
struct FrameStream::RandomAccess {
  RandomAccess(const std::string& location, const std::string& revision, const Dataset& opened)
      : access(location, revision, opened) {}

  DatasetAccess access;
  std::size_t position = 0;
  std::shared_ptr<const Episode> episode;  // the last that was read
};

FrameStream::FrameStream(const std::string& location, StreamOptions options, const std::stop_token& stop)
    : options_(std::move(options)) {
  check_options(options_);
  state_.coverage = options_.coverage;
  state_.order = options_.order;
  state_.share = options_.share;
  state_.pool_size = options_.order.shuffle ? options_.pool_size : 1;

  dataset_ = open_dataset_at(location, options_.selection, stop, state_.revision, location_);
  maker_ = std::make_shared<const ItemMaker>(*dataset_, options_.item);
  identify(*dataset_, state_);
}

FrameStream::~FrameStream() = default;

std::uint64_t FrameStream::rank_size() const {
  const auto frames = static_cast<std::uint64_t>(dataset_->frames());
  const SpanLayout& layout = state_.share.layout;
  if (layout.even == Even::no) return frames / layout.ranks + (state_.share.rank < frames % layout.ranks ? 1 : 0);
  return layout.workers * (layout.even == Even::pad ? divide_up(frames, layout.spans()) : frames / layout.spans());
}

void FrameStream::rewind() {
  pipeline_.reset();
  remaining_.reset();
  waiting_since_.reset();
  report_ = {};
}

void FrameStream::start(std::uint64_t epoch) {
  rewind();
  state_.order.epoch = epoch;
  state_.earlier.clear();
  state_.handed = state_.swaps = 0;
}

void FrameStream::set_share(const StreamShare& share) {
  check_share(share);
  start(epoch());
  options_.share = state_.share = share;
}

StreamPipeline& FrameStream::pipeline() {
  if (StreamPipeline* running = pipeline_.get()) return *running;
  deferred_before_ = report_.deferred_swaps;
  auto access = std::make_unique<DatasetAccess>(location_, state_.revision, *dataset_);
  SpanOrder order(*dataset_, state_);
  return *pipeline_.reset(
      std::make_unique<StreamPipeline>(std::move(access), *maker_, std::move(order), with_defaults(options_)));
}

bool FrameStream::is_finished() {
  if (!remaining_) remaining_ = SpanOrder(*dataset_, state_).remaining();
  return *remaining_ == 0;
}

std::optional<Item> FrameStream::next(Duration timeout) {
  if (!waiting_since_) waiting_since_ = Clock::now();
  if (is_finished()) return std::nullopt;
  std::optional<StreamPipeline::Result> result = pipeline().take(timeout);
  if (!result) return std::nullopt;

  const Instant now = Clock::now();
  const Instant since = *std::exchange(waiting_since_, std::nullopt);
  const Instant fetched = std::clamp(result->fetched_at, since, now);
  (result->is_refill ? report_.refill_wait : report_.fill_wait) += fetched - since;
  report_.decode_wait += now - fetched;
  if (result->error) {
    pause();
    std::rethrow_exception(result->error);
  }

  last_episode_ = result->episode;
  ++report_.items;
  report_.deferred_swaps = deferred_before_ + result->deferred_swaps;
  ++state_.handed;
  state_.swaps = result->swaps;
  if (--*remaining_ == 0) pause();
  return std::move(result->item);
}

void FrameStream::pause() {
  report_ = report();
  waiting_since_.reset();
  pipeline_.reset();
}

FrameStream::RandomAccess& FrameStream::random_access() {
  RandomAccess* reader = random_access_.get();
  if (reader != nullptr && !reader->access.stop.stop_requested()) return *reader;
  return *random_access_.reset(std::make_unique<RandomAccess>(location_, state_.revision, *dataset_));
}

Item FrameStream::read(std::int64_t index, const std::stop_token& stop) {
  const Dataset::Place place = dataset_->locate(index);
  RandomAccess& reader = random_access();
  const std::stop_callback halt(stop, [&] { reader.access.stop.request_stop(); });
  if (!reader.episode || reader.position != place.position) {
    reader.episode = reader.access.dataset.load(place.position);
    reader.position = place.position;
  }
  return maker_->make(*reader.episode, place.row);
}

std::string FrameStream::stats_json(const std::stop_token& stop) {
  DatasetAccess& access = random_access().access;
  const std::stop_callback halt(stop, [&] { access.stop.request_stop(); });
  return access.dataset.stats_json();
}

void FrameStream::resume(std::span<const std::string> checkpoints, const std::stop_token& stop) {
  std::vector<StreamState> saved;
  saved.reserve(checkpoints.size());
  for (const std::string& text : checkpoints) saved.push_back(read_state(text));

  // A branch on the Hub may have moved on since the checkpoint was made.
  StreamState own = state_;
  std::shared_ptr<const Dataset> dataset = dataset_;
  std::shared_ptr<const ItemMaker> maker = maker_;
  if (!saved.empty() && !own.revision.empty() && !saved[0].revision.empty() && saved[0].revision != own.revision) {
    own.revision = saved[0].revision;
    dataset = open_dataset_at(std::string(location_), options_.selection, stop, own.revision, location_);
    maker = std::make_shared<const ItemMaker>(*dataset, options_.item);
    identify(*dataset, own);
  }
  own = resumed_state(std::move(own), saved);
  const std::uint64_t remaining = SpanOrder(*dataset, own).remaining();

  rewind();
  random_access_.reset();
  dataset_ = std::move(dataset);
  maker_ = std::move(maker);
  state_ = std::move(own);
  remaining_ = remaining;
}

StreamReport FrameStream::report() const {
  StreamReport report = report_;
  if (const StreamPipeline* running = pipeline_.get()) running->add_to(report);
  return report;
}

Json report_json(const StreamReport& report) {
  return {{"items", report.items},
          {"fill_wait", seconds_in(report.fill_wait)},
          {"refill_wait", seconds_in(report.refill_wait)},
          {"decode_wait", seconds_in(report.decode_wait)},
          {"deferred_swaps", report.deferred_swaps},
          {"fetched_bytes", report.fetched_bytes},
          {"requests", report.requests},
          {"retries", report.retries},
          {"peak_cache_bytes", report.peak_cache_bytes},
          {"decoded_groups", report.decoded_gops}};
}

}  // namespace ommat
