#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "media/video/bitstream.h"
#include "media/video/index.h"

// Gives every packet its presentation time, where the container has none, only some, or those of decoding. Packets are
// in the order of decoding, and periods and gaps are in ticks.
namespace ommat {

inline constexpr std::int64_t kNoTicks = INT64_MIN;
inline constexpr std::int64_t kMaxTicks = std::int64_t{1} << 60;  // so that sums and differences cannot overflow

// The clock of an MPEG-TS or MPEG-PS file starts anew wherever two recordings were joined. Makes it run on, also over a
// gap of more than `longest_gap`. `period` serves where times are sparse. Returns whether there was such a place.
bool join_clocks(std::span<VideoPacket> packets, std::int64_t longest_gap, std::int64_t period);

// The packets' positions in the order shown, without second fields. `pictures` has one for each packet, or none.
std::vector<std::uint32_t> presentation_order(std::span<const VideoPacket> packets,
                                              std::span<const CodedPicture> pictures);

// If the times rise in the order of decoding, gives them to the packets in the order shown. Returns whether any moved.
bool reorder_times(std::span<VideoPacket> packets, std::span<const std::uint32_t> order);

// Spaces the frames without a time evenly between those with one. `period` serves where fewer than two have one.
void interpolate_times(std::span<VideoPacket> packets, std::span<const std::uint32_t> order, double period);

}  // namespace ommat
