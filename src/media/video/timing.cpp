#include "media/video/timing.h"

#include <algorithm>
#include <cmath>

namespace ommat {
namespace {

// Of the keyframe at the front, and of the frames after it that are shown before it.
std::int64_t earliest_of_gop(std::span<const VideoPacket> packets) {
  std::int64_t earliest = packets.front().ticks;
  for (const VideoPacket& packet : packets.first(std::min<std::size_t>(packets.size(), kMaxReordered)).subspan(1)) {
    if (packet.is_key) break;
    if (packet.ticks != kNoTicks) earliest = std::min(earliest, packet.ticks);
  }
  return earliest;
}

}  // namespace

bool join_clocks(std::span<VideoPacket> packets, std::int64_t longest_gap, std::int64_t period) {
  const auto is_timed = [](const VideoPacket& packet) { return packet.ticks != kNoTicks; };
  const auto first = static_cast<std::size_t>(std::ranges::find_if(packets, is_timed) - packets.begin());
  if (first == packets.size()) return false;

  bool is_joined = false;
  std::int64_t offset = 0;
  std::int64_t earliest = packets[first].ticks;
  std::int64_t latest = earliest;
  std::size_t last = first;  // the last packet that had a time
  for (std::size_t i = first + 1; i < packets.size(); ++i) {
    VideoPacket& packet = packets[i];
    if (!is_timed(packet)) continue;
    // A keyframe is shown after all that was decoded before it.
    const std::int64_t step = packet.ticks + offset - latest;
    if (packet.is_key && (step <= 0 || (step > longest_gap && last > first))) {
      if (last > first && last + 1 == i) period = (latest - earliest) / static_cast<std::int64_t>(last - first);
      period = std::clamp<std::int64_t>(period, 1, longest_gap);
      if (step <= 0 || step / 2 / period > static_cast<std::int64_t>(i - last)) {
        const std::int64_t lead = std::min(packet.ticks - earliest_of_gop(packets.subspan(i)), kMaxReordered * period);
        offset = latest + period * static_cast<std::int64_t>(i - last) + lead - packet.ticks;
        is_joined = true;
      }
    }
    packet.ticks += offset;
    earliest = std::min(earliest, packet.ticks);
    latest = std::max(latest, packet.ticks);
    last = i;
  }
  return is_joined;
}

std::vector<std::uint32_t> presentation_order(std::span<const VideoPacket> packets,
                                              std::span<const CodedPicture> pictures) {
  std::vector<std::uint32_t> decoded;
  for (std::uint32_t i = 0; i < packets.size(); ++i) {
    if (!packets[i].is_second_field) decoded.push_back(i);
  }
  if (std::ranges::none_of(pictures, &CodedPicture::is_bidirectional)) return decoded;

  std::vector<std::uint32_t> shown = decoded;
  std::ranges::stable_sort(shown, {}, [&](std::uint32_t i) { return pictures[i].rank; });
  // No decoder could wait for a picture that comes much later, so such ranks are not to be trusted.
  const auto is_in_reach = [](std::uint32_t packet, std::uint32_t place) {
    return packet <= place + 2 * kMaxReordered;
  };
  return std::ranges::equal(shown, decoded, is_in_reach) ? shown : decoded;
}

bool reorder_times(std::span<VideoPacket> packets, std::span<const std::uint32_t> order) {
  if (std::ranges::is_sorted(order)) return false;
  std::vector<std::int64_t> times;
  times.reserve(order.size());
  for (const VideoPacket& packet : packets) {
    if (!packet.is_second_field) times.push_back(packet.ticks);
  }
  if (!std::ranges::is_sorted(times)) return false;
  for (std::size_t place = 0; place < order.size(); ++place) packets[order[place]].ticks = times[place];
  return true;
}

void interpolate_times(std::span<VideoPacket> packets, std::span<const std::uint32_t> order, double period) {
  struct Anchor {
    double place;
    double ticks;
  };
  std::vector<Anchor> anchors;
  for (std::size_t place = 0; place < order.size(); ++place) {
    const std::int64_t ticks = packets[order[place]].ticks;
    if (ticks == kNoTicks || (!anchors.empty() && static_cast<double>(ticks) <= anchors.back().ticks)) continue;
    anchors.push_back({static_cast<double>(place), static_cast<double>(ticks)});
  }
  const auto slope = [](const Anchor& from, const Anchor& to) {
    return (to.ticks - from.ticks) / (to.place - from.place);
  };
  if (anchors.empty()) anchors.push_back({0, 0});
  if (anchors.size() > 1) period = slope(anchors.front(), anchors.back());

  auto from = anchors.begin();
  for (std::size_t i = 0; i < order.size(); ++i) {
    const auto place = static_cast<double>(i);
    if (from + 1 != anchors.end() && from[1].place <= place) ++from;
    const bool is_between = from->place <= place && from + 1 != anchors.end();
    const double ticks = from->ticks + (place - from->place) * (is_between ? slope(*from, from[1]) : period);
    constexpr auto kFarthest = static_cast<double>(kMaxTicks);
    packets[order[i]].ticks = std::llround(std::clamp(ticks, -kFarthest, kFarthest));
  }
}

}  // namespace ommat
