#include "media/video/index.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/byte_reading.h"

namespace ommat {

VideoIndex::VideoIndex(VideoTrack track, std::vector<VideoPacket> packets, std::int64_t last_ticks)
    : track_(std::move(track)), packets_(std::move(packets)), last_ticks_(last_ticks) {
  packets_.shrink_to_fit();
  shown_.reserve(packets_.size());
  for (std::uint32_t i = 0; i < packets_.size(); ++i) {
    const VideoPacket& packet = packets_[i];
    if (packet.is_key) keys_.push_back(i);
    const bool has_no_start = keys_.empty() || (keys_.size() == 1 && packet.ticks < packets_[keys_.front()].ticks);
    if (packet.is_shown && keys_.empty())
      track_.notices.emplace("frames before a video's first keyframe were left out");
    if (!packet.is_shown || has_no_start) continue;
    shown_.push_back(i);

    const std::uint32_t reach = std::min<std::uint32_t>(i, kMaxReordered);
    const auto later = std::ranges::count_if(
        std::span(packets_).subspan(i - reach, reach),
        [&](const VideoPacket& other) { return other.ticks > packet.ticks && !other.is_second_field; });
    reorder_depth_ = std::max(reorder_depth_, static_cast<int>(later));
  }
  if (shown_.empty()) {
    throw bad_input("{}: the video has no frame that can be shown; get a new copy, or export it again", track_.name);
  }
  keys_.shrink_to_fit();
  if (reorder_depth_ > 0 || !std::ranges::is_sorted(packets_, {}, &VideoPacket::ticks)) {
    std::ranges::stable_sort(shown_, {}, [&](std::uint32_t i) { return packets_[i].ticks; });
  }
  if (last_ticks_ == 0 && frames() > 1) last_ticks_ = (ticks(frames() - 1) - ticks(0)) / (frames() - 1);
  last_ticks_ = std::max<std::int64_t>(last_ticks_, 1);
}

std::size_t VideoIndex::packet_of(std::int64_t frame) const {
  if (frame < 0 || frame >= frames()) {
    throw bad_input("{}: has no frame {}, as its {} frames count from 0; is it the right file?", track_.name, frame,
                    frames());
  }
  return shown_[static_cast<std::size_t>(frame)];
}

std::size_t VideoIndex::start_of(std::int64_t frame) const {
  const std::size_t packet = packet_of(frame);
  auto key = std::ranges::upper_bound(keys_, packet) - 1;
  // A frame that is shown before its keyframe may refer to the GOP before (an open GOP).
  if (key != keys_.begin() && packets_[packet].ticks < packets_[*key].ticks) --key;
  return *key;
}

std::size_t VideoIndex::end_of(std::int64_t frame) const {
  const std::size_t next = packet_of(frame) + 1;
  return next < packets_.size() && packets_[next].is_second_field ? next : next - 1;
}

bool VideoIndex::is_within(std::size_t packet, const ByteSource& source) const {
  return !track_.is_addressable || packets_[packet].offset + packets_[packet].size <= source.size();
}

std::int64_t VideoIndex::ticks(std::int64_t frame) const {
  return frame == frames() ? packets_[shown_.back()].ticks + last_ticks_ : packets_[packet_of(frame)].ticks;
}

double VideoIndex::time(std::int64_t frame) const {
  return static_cast<double>(ticks(frame)) / track_.ticks_per_second;
}

std::int64_t VideoIndex::first_from(double seconds) const {
  const auto time_of = [&](std::uint32_t i) {
    return static_cast<double>(packets_[i].ticks) / track_.ticks_per_second;
  };
  return std::ranges::lower_bound(shown_, seconds, {}, time_of) - shown_.begin();
}

std::int64_t VideoIndex::shown_at(double seconds) const {
  return std::max<std::int64_t>(first_from(seconds + 0.5 / track_.ticks_per_second) - 1, 0);
}

std::int64_t VideoIndex::nearest(double seconds) const {
  const std::int64_t after = std::min(first_from(seconds), frames() - 1);
  return after > 0 && seconds - time(after - 1) <= std::abs(time(after) - seconds) ? after - 1 : after;
}

std::int64_t VideoIndex::keyframe_of(std::int64_t frame) const {
  const auto ticks_of = [&](std::uint32_t i) { return packets_[i].ticks; };
  const std::int64_t key =
      std::ranges::lower_bound(shown_, packets_[start_of(frame)].ticks, {}, ticks_of) - shown_.begin();
  return std::min(key, frame);
}

ByteRange VideoIndex::range(std::int64_t first, std::int64_t end) const {
  if (first >= end) return {};
  std::size_t from = packets_.size();
  std::size_t to = 0;
  for (std::int64_t frame = first; frame < end; ++frame) {
    from = std::min(from, start_of(frame));
    to = std::max(to, end_of(frame));
  }
  std::uint64_t low = UINT64_MAX;
  std::uint64_t high = 0;
  for (const VideoPacket& packet : packets().subspan(from, to - from + 1)) {
    low = std::min(low, packet.offset);
    high = std::max(high, packet.offset + packet.size);
  }
  return {low, high - low};
}

std::vector<ByteRange> VideoIndex::ranges(std::span<const std::int64_t> frames, std::uint64_t gap) const {
  std::vector<std::pair<std::size_t, std::size_t>> runs;
  runs.reserve(frames.size());
  for (const std::int64_t frame : frames) runs.emplace_back(start_of(frame), end_of(frame));
  std::ranges::sort(runs);

  std::vector<ByteRange> needed;
  std::size_t next = 0;
  for (const auto& [from, to] : runs) {
    for (next = std::max(next, from); next <= to; ++next)
      needed.push_back({packets_[next].offset, packets_[next].size});
  }
  return join_ranges(std::move(needed), gap);
}

std::size_t VideoIndex::memory_bytes() const {
  return packets_.capacity() * sizeof(VideoPacket) + (shown_.capacity() + keys_.capacity()) * sizeof(std::uint32_t);
}

}  // namespace ommat
