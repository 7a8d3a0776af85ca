#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

namespace ommat {

class VideoFrame;

// Which video frames the coming items show, and those of them that are decoded already. Reaching one frame decodes the
// others of its GOP almost for free, so they are kept for their items, under a budget of bytes: the frame that is
// needed last is evicted first. Items are named by their position in the order. It has no thread or lock.
class FrameWindow {
 public:
  using Frame = std::shared_ptr<const VideoFrame>;

  struct Key {
    std::size_t episode = 0;
    std::size_t camera = 0;
    std::int64_t row = 0;

    auto operator<=>(const Key&) const = default;
  };

  // How one camera's frames of one episode are coded.
  struct Coding {
    std::function<std::int64_t(std::int64_t row)> gop_of;
    std::int64_t longest_gop = 1;
    std::uint64_t frame_bytes = 0;
  };

  // One pass of the decoder over one GOP.
  struct Pass {
    std::uint64_t id = 0;
    std::vector<std::int64_t> rows;  // rising
  };

  // `frames_per_item` is how many new frames an item shows on average.
  FrameWindow(std::uint64_t budget, std::size_t frames_per_item) : budget_(budget), frames_per_item_(frames_per_item) {}

  // Positions never decrease, and an item expects a frame once.
  void expect(const Key& key, std::uint64_t position);
  // The item no longer needs the frame.
  void release(const Key& key, std::uint64_t position);

  // These take an expected frame.
  [[nodiscard]] Frame find(const Key& key) const { return wanted_.at(key).frame; }
  [[nodiscard]] bool is_decoding(const Key& key) const { return wanted_.at(key).pass != 0; }

  // For a frame that is neither decoded nor being decoded. The pass has every such frame of the GOP that the item at
  // `position` or an earlier one needs, even above the budget, and as many for later items as the budget allows.
  Pass begin_pass(const Key& key, std::uint64_t position, const Coding& coding);
  // A frame that was evicted while it was being decoded is dropped.
  void deliver(const Key& key, const Pass& pass, Frame frame, std::uint64_t bytes);
  // Frees what the pass that began with `key` did not deliver.
  void end_pass(const Key& key, const Pass& pass);

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

 private:
  struct Wanted {
    std::vector<std::uint64_t> positions;  // rising
    Frame frame;
    std::uint64_t pass = 0;   // that is decoding it, or 0
    std::uint64_t bytes = 0;  // above 0 while it is decoded or being decoded
  };

  using Need = std::pair<std::uint64_t, Key>;  // a frame's first position

  [[nodiscard]] std::vector<Need> missing_in_gop(const Key& key, const Coding& coding) const;
  [[nodiscard]] std::uint64_t horizon(const Key& key, std::uint64_t position, const Coding& coding) const;
  [[nodiscard]] bool awaits(const Key& key, const Pass& pass) const;
  bool evict_later_frames(std::uint64_t bytes, std::uint64_t position);
  void evict(const Key& key);

  std::uint64_t budget_;
  std::size_t frames_per_item_;
  std::uint64_t bytes_ = 0;
  std::uint64_t passes_ = 0;
  std::map<Key, Wanted> wanted_;
  std::set<Need> holding_;  // the frames that are decoded or being decoded
};

}  // namespace ommat
