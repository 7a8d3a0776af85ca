#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <vector>

#include "lerobot/dataset.h"
#include "lerobot/episode.h"
#include "lerobot/item.h"
#include "stream/window.h"

namespace ommat {

// Makes the items of a known order, decoding each GOP once for all the coming items that the budget
// can hold frames for. Any number of threads may make items at once.
class AheadDecoder {
 public:
  struct Slot {
    std::uint64_t position = 0;  // in the order
    std::size_t episode = 0;
    std::int64_t row = 0;
  };

  AheadDecoder(const Dataset& dataset, const ItemMaker& maker, std::uint64_t budget, std::stop_token stop);

  // By rising position. Returns how many frames the item shows.
  std::size_t expect(const Slot& slot);
  // Once for each item that is expected, roughly in their order.
  Item make(const Slot& slot, const Episode& episode);

  [[nodiscard]] std::uint64_t decoded_gops() const;

 private:
  using Frames = std::vector<FrameWindow::Frame>;

  // Rising, each once.
  [[nodiscard]] std::vector<std::int64_t> distinct_rows(const Slot& slot, std::size_t camera) const;
  Frames gather(const Slot& slot, const Episode& episode, std::size_t camera, const std::vector<std::int64_t>& rows);
  void run_pass(const FrameWindow::Key& key, std::uint64_t position, const CameraFrames& camera_frames,
                const std::function<void(std::int64_t row, const FrameWindow::Frame&)>& on_frame,
                std::unique_lock<std::mutex>& lock);

  const Dataset& dataset_;
  const ItemMaker& maker_;
  std::stop_token stop_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  FrameWindow window_;
  std::vector<std::uint64_t> frame_bytes_;  // of each camera's last frame, or 0
  std::uint64_t decoded_gops_ = 0;
};

}  // namespace ommat
