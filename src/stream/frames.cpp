#include "stream/frames.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/fork.h"
#include "lerobot/episode.h"
#include "media/video/frame.h"

namespace ommat {
namespace {

std::size_t video_cameras(const Dataset& dataset) {
  return static_cast<std::size_t>(std::ranges::count(dataset.cameras(), true, &Camera::is_video));
}

std::size_t place_among(const std::vector<std::int64_t>& rows, std::int64_t row) {
  return static_cast<std::size_t>(std::ranges::lower_bound(rows, row) - rows.begin());
}

}  // namespace

AheadDecoder::AheadDecoder(const Dataset& dataset, const ItemMaker& maker, std::uint64_t budget, std::stop_token stop)
    : dataset_(dataset),
      maker_(maker),
      stop_(std::move(stop)),
      window_(budget, video_cameras(dataset)),
      frame_bytes_(dataset.cameras().size()) {}

std::vector<std::int64_t> AheadDecoder::distinct_rows(const Slot& slot, std::size_t camera) const {
  std::vector<std::int64_t> rows = maker_.rows_of(camera, slot.row, dataset_.episodes()[slot.episode].length);
  std::ranges::sort(rows);
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return rows;
}

std::size_t AheadDecoder::expect(const Slot& slot) {
  std::size_t frames = 0;
  const std::scoped_lock lock(mutex_);
  for (std::size_t camera = 0; camera < dataset_.cameras().size(); ++camera) {
    if (!dataset_.cameras()[camera].is_video) continue;
    for (const std::int64_t row : distinct_rows(slot, camera)) {
      window_.expect({slot.episode, camera, row}, slot.position);
      ++frames;
    }
  }
  return frames;
}

Item AheadDecoder::make(const Slot& slot, const Episode& episode) {
  Item item = maker_.begin(episode, slot.row);
  for (std::size_t camera = 0; camera < dataset_.cameras().size(); ++camera) {
    if (!dataset_.cameras()[camera].is_video) {
      Item* const target = &item;
      const ForkDelay delay(ForkDelay::MayBlock{});
      maker_.fill(episode, camera, {&target, 1});
      continue;
    }
    const std::vector<std::int64_t> rows = distinct_rows(slot, camera);
    const Frames frames = gather(slot, episode, camera, rows);
    std::vector<const VideoFrame*> shown;
    for (const std::int64_t row : maker_.rows_of(camera, slot.row, episode.length())) {
      shown.push_back(frames[place_among(rows, row)].get());
    }
    const ForkDelay delay(ForkDelay::MayBlock{});
    maker_.fill_from(episode, camera, item, shown);
  }
  return item;
}

AheadDecoder::Frames AheadDecoder::gather(const Slot& slot, const Episode& episode, std::size_t camera,
                                          const std::vector<std::int64_t>& rows) {
  const CameraFrames& camera_frames = *episode.cameras[camera];
  Frames frames(rows.size());
  const auto take = [&](std::int64_t row, const FrameWindow::Frame& frame) {
    if (std::ranges::binary_search(rows, row)) frames[place_among(rows, row)] = frame;
  };

  std::unique_lock lock(mutex_);
  for (std::size_t place = 0; place < rows.size(); ++place) {
    const FrameWindow::Key key{slot.episode, camera, rows[place]};
    FrameWindow::Frame& frame = frames[place];
    if (!frame && !changed_.wait(lock, stop_, [&] { return !window_.is_decoding(key); })) throw cancelled();
    if (!frame) frame = window_.find(key);
    if (!frame) run_pass(key, slot.position, camera_frames, take, lock);
    if (!frame) {
      // The pass failed, perhaps on another item's frame. What goes wrong with this one alone is this item's error.
      lock.unlock();
      {
        const ForkDelay delay(ForkDelay::MayBlock{});
        camera_frames.visit(
            {&key.row, 1}, [&](std::size_t, const VideoFrame& decoded) { frame = decoded.keep(); }, stop_);
      }
      lock.lock();
    }
    window_.release(key, slot.position);
  }
  return frames;
}

void AheadDecoder::run_pass(const FrameWindow::Key& key, std::uint64_t position, const CameraFrames& camera_frames,
                            const std::function<void(std::int64_t, const FrameWindow::Frame&)>& on_frame,
                            std::unique_lock<std::mutex>& lock) {
  std::uint64_t& frame_bytes = frame_bytes_[key.camera];
  // Until the first frame is decoded, assume 8-bit 4:2:0.
  if (frame_bytes == 0)
    frame_bytes = std::uint64_t{3} * camera_frames.size().width * camera_frames.size().height / 2 + 1;
  const FrameWindow::Pass pass = window_.begin_pass(
      key, position,
      {[&](std::int64_t row) { return camera_frames.gop_of(row); }, camera_frames.longest_gop(), frame_bytes});
  ++decoded_gops_;

  const auto deliver = [&](std::size_t place, const VideoFrame& decoded) {
    const FrameWindow::Frame frame = decoded.keep();
    on_frame(pass.rows[place], frame);
    const std::scoped_lock relock(mutex_);
    frame_bytes = frame->kept_bytes();
    window_.deliver({key.episode, key.camera, pass.rows[place]}, pass, frame, frame_bytes);
    changed_.notify_all();
  };
  lock.unlock();
  try {
    const ForkDelay delay(ForkDelay::MayBlock{});
    camera_frames.visit(pass.rows, deliver, stop_);
    lock.lock();
  } catch (const std::exception&) {
    lock.lock();
    window_.end_pass(key, pass);
  }
  changed_.notify_all();
}

std::uint64_t AheadDecoder::decoded_gops() const {
  const std::scoped_lock lock(mutex_);
  return decoded_gops_;
}

}  // namespace ommat
