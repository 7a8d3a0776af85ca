#include "media/video/packet_reader.h"

#include <algorithm>
#include <utility>

namespace ommat {
namespace {

constexpr std::uint64_t kFarthestReadOn = 2 * kMiB;

void attach_changes(const VideoTrack& track, std::size_t place, bool follows, AVPacket& packet) {
  const auto after = std::ranges::upper_bound(track.changes, place, {}, &CodecChange::packet);
  if (after == track.changes.begin()) return;
  const CodecChange& change = *std::prev(after);
  if (follows && change.packet != place) return;
  const auto kind = static_cast<AVPacketSideDataType>(change.kind);
  std::ranges::copy(change.data, allocated(av_packet_new_side_data(&packet, kind, change.data.size())));
}

// Frames may share a place in the file, and only the first of them can be told by it.
std::size_t first_at_offset(std::span<const VideoPacket> packets, std::size_t place) {
  while (place > 0 && packets[place - 1].offset == packets[place].offset) --place;
  return place;
}

}  // namespace

AVPacket& PacketReader::read(const VideoIndex& index, const ByteSource& source, std::size_t place, bool follows,
                             const Deadline& deadline) {
  const VideoPacket& coded = index.packets()[place];
  if (!index.is_within(place, source)) throw truncated_video(index.track().name, source);
  AVPacket& packet = *packet_;
  av_packet_unref(&packet);
  if (av_new_packet(&packet, static_cast<int>(coded.size)) < 0) throw std::bad_alloc();
  if (index.track().is_addressable) {
    source.read(coded.offset, {packet.data, coded.size});
  } else {
    std::copy_n(demux(index, source, place, deadline).data, coded.size, packet.data);
  }
  packet.flags = coded.is_key ? AV_PKT_FLAG_KEY : 0;
  attach_changes(index.track(), place, follows, packet);
  return packet;
}

// A seek counts only if it meets the packets that the index lists. Reading from the start always does.
const AVPacket& PacketReader::demux(const VideoIndex& index, const ByteSource& source, std::size_t place,
                                    const Deadline& deadline) {
  if (demuxer_) {
    demuxer_->rebind(source, deadline);
  } else {
    open(index, source, deadline);
  }
  const std::span<const VideoPacket> packets = index.packets();
  const bool is_near = next_ <= place && packets[place].offset <= packets[next_].offset + kFarthestReadOn;
  const AVPacket* packet = is_near ? read_on(index, place) : seek_towards(index, place);
  if (packet != nullptr) return *packet;
  open(index, source, deadline);
  packet = read_on(index, place);
  if (packet == nullptr) throw bad_input("{}: the file changed while it was read; try again", index.track().name);
  return *packet;
}

void PacketReader::open(const VideoIndex& index, const ByteSource& source, const Deadline& deadline) {
  demuxer_ = std::make_unique<Demuxer>(source, index.track().name, deadline);
  stream_ = &demuxer_->find_video();
  next_ = 0;
}

const AVPacket* PacketReader::seek_towards(const VideoIndex& index, std::size_t place) {
  const std::span<const VideoPacket> packets = index.packets();
  const std::size_t anchor = first_at_offset(packets, place);
  // MPEG-PS cuts its stream anywhere, and the parser must have found a frame's start before it comes to the anchor.
  const bool needs_lead = demuxer_->container() == ContainerKind::program_stream && anchor > 0;
  const std::size_t before = needs_lead ? first_at_offset(packets, anchor - 1) : anchor;
  if (before == 0 || !demuxer_->try_seek(*stream_, packets[before].offset, packets[before].ticks)) return nullptr;

  const AVPacket* packet = demuxer_->next(*stream_);
  while (packet != nullptr && std::cmp_less(packet->pos, packets[anchor].offset)) packet = demuxer_->next(*stream_);
  if (packet == nullptr || std::cmp_not_equal(packet->pos, packets[anchor].offset) ||
      std::cmp_not_equal(packet->size, packets[anchor].size)) {
    return nullptr;
  }
  next_ = anchor + 1;
  return anchor == place ? packet : read_on(index, place);
}

const AVPacket* PacketReader::read_on(const VideoIndex& index, std::size_t place) {
  const AVPacket* packet = nullptr;
  for (; next_ <= place; ++next_) {
    packet = demuxer_->next(*stream_);
    if (packet == nullptr || std::cmp_not_equal(packet->size, index.packets()[next_].size)) return nullptr;
  }
  return packet;
}

}  // namespace ommat
