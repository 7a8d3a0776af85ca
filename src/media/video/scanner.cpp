#include "media/video/scanner.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <utility>

#include "base/frame_spacing.h"
#include "media/video/ffmpeg.h"
#include "media/video/packet_reader.h"
#include "media/video/timing.h"
#include "media/video/truncation.h"

namespace ommat {
namespace {

constexpr std::uint64_t kLongMatroskaBytes = 16 * kMiB;
constexpr double kLongestClockGap = 60;  // in seconds
constexpr double kAssumedFps = 25;       // as FFmpeg and players do
constexpr std::int64_t kKeyframesProbed = 5;
constexpr std::size_t kMaxCodecChanges = 1024;
constexpr std::size_t kMaxCodecChangeBytes = 16 * kKiB;

std::shared_ptr<const AVCodecParameters> copy_of(const AVCodecParameters& parameters) {
  const std::shared_ptr<AVCodecParameters> copy(allocated(avcodec_parameters_alloc()),
                                                Releaser<avcodec_parameters_free>());
  if (avcodec_parameters_copy(copy.get(), &parameters) < 0) throw std::bad_alloc();
  return copy;
}

bool is_intra_only(const AVCodecParameters& parameters) {
  return (avcodec_descriptor_get(parameters.codec_id)->props & AV_CODEC_PROP_INTRA_ONLY) != 0;
}

bool overlooks_zeros(const AVCodecParameters& parameters) {
  const AVCodecID codec = parameters.codec_id;
  return codec == AV_CODEC_ID_VP9 || (is_intra_only(parameters) && codec != AV_CODEC_ID_RAWVIDEO);
}

// FFmpeg's parser is a frame behind the demuxer, so a loss is flagged on the frame before. Where two recordings were
// joined, the count of transport packets breaks too, though nothing is lost.
void place_transport_damage(std::span<VideoPacket> packets) {
  for (std::size_t i = packets.size(); i-- > 0;) {
    if (!packets[i].is_damaged || i + 1 == packets.size()) continue;
    packets[i].is_damaged = false;
    if (i + 2 == packets.size() || !packets[i + 2].is_key) packets[i + 1].is_damaged = true;
  }
}

}  // namespace

VideoScanner::VideoScanner(const ByteSource& source, std::string_view name, const Deadline& deadline)
    : source_(source),
      deadline_(deadline),
      demuxer_(source, name, deadline),
      stream_(demuxer_.find_video()),
      track_(track_of(stream_, name)) {
  const ContainerKind container = demuxer_.container();
  check_for_truncation(source, container, name);
  track_.is_addressable = demuxer_.is_mp4() || container == ContainerKind::matroska || container == ContainerKind::avi;
}

bool VideoScanner::prefers_seeking() const {
  return demuxer_.container() == ContainerKind::matroska && source_.size() > kLongMatroskaBytes && declared_end() > 0 &&
         track_.is_addressable && !is_retimed_;
}

std::int64_t VideoScanner::declared_end() const {
  const std::int64_t whole = demuxer_.format().duration;
  const std::int64_t ticks = whole > 0 ? av_rescale_q(whole, {1, AV_TIME_BASE}, stream_.time_base) : stream_.duration;
  return std::clamp<std::int64_t>(ticks, 0, kMaxTicks);
}

std::int64_t VideoScanner::ticks_in(double seconds) const { return std::llround(seconds * track_.ticks_per_second); }

void VideoScanner::seek(std::int64_t ticks) { demuxer_.seek(stream_, ticks); }

bool VideoScanner::share_keyframe(std::int64_t ticks, std::int64_t other) const {
  return av_index_search_timestamp(&stream_, ticks, AVSEEK_FLAG_BACKWARD) ==
         av_index_search_timestamp(&stream_, other, AVSEEK_FLAG_BACKWARD);
}

SharedIndex VideoScanner::scan(std::optional<std::int64_t> until) {
  Listing listing;
  parser_.reset();
  for (int beyond = 0; beyond <= kMaxReordered;) {
    const AVPacket* packet = demuxer_.next_header(stream_);
    if (packet == nullptr) {
      SharedIndex index = finish(std::move(listing));
      check_end(*index);
      return index;
    }
    add(*packet, listing);
    if (until && listing.packets.back().ticks > *until) ++beyond;
  }
  return finish(std::move(listing));
}

void VideoScanner::add(const AVPacket& packet, Listing& listing) {
  has_presentation_times_ = has_presentation_times_ || packet.pts != AV_NOPTS_VALUE;
  const std::int64_t ticks = has_presentation_times_ ? packet.pts : packet.dts;
  static_assert(kNoTicks == AV_NOPTS_VALUE);
  if ((ticks != kNoTicks && (ticks < -kMaxTicks || ticks > kMaxTicks)) || (packet.pos < 0 && demuxer_.is_mp4())) {
    throw bad_input("{}: a frame of the video has no time or no place; export it again", track_.name);
  }
  if (std::cmp_greater(packet.size, kMaxPacketBytes) || std::ssize(listing.packets) == kMaxVideoLength) {
    throw bad_input("{}: the video is over the limit of {} frames, or of {} a frame; cut it up or scale it down",
                    track_.name, kMaxVideoLength, format_size(kMaxPacketBytes));
  }
  note_changes(packet, listing.packets.size());
  if (!demuxer_.is_mp4()) note_place(packet, listing);

  const std::uint64_t last_offset = listing.packets.empty() ? 0 : listing.packets.back().offset;
  listing.packets.push_back({.ticks = ticks,
                             .offset = packet.pos >= 0 ? static_cast<std::uint64_t>(packet.pos) : last_offset,
                             .size = static_cast<std::uint32_t>(packet.size),
                             .is_key = (packet.flags & AV_PKT_FLAG_KEY) != 0,
                             .is_shown = (packet.flags & AV_PKT_FLAG_DISCARD) == 0,
                             .is_damaged = (packet.flags & AV_PKT_FLAG_CORRUPT) != 0 && !demuxer_.is_mp4()});
  if (!demuxer_.is_mp4()) read_headers(packet, listing);
  const bool has_duration = demuxer_.is_mp4() || demuxer_.container() == ContainerKind::matroska;
  if (has_duration && listing.packets.back().is_shown && ticks >= listing.latest) {
    listing.latest = ticks;
    listing.last_ticks = std::clamp<std::int64_t>(packet.duration, 0, kMaxTicks);
  }
}

void VideoScanner::note_changes(const AVPacket& packet, std::size_t place) {
  std::vector<CodecChange>& changes = track_.changes;
  for (const AVPacketSideData& data : std::span(packet.side_data, static_cast<std::size_t>(packet.side_data_elems))) {
    if (data.type != AV_PKT_DATA_NEW_EXTRADATA && data.type != AV_PKT_DATA_PALETTE) continue;
    const ByteView bytes(data.data, data.size);
    if (!changes.empty() && std::ranges::equal(changes.back().data, bytes)) continue;
    if (changes.size() >= kMaxCodecChanges || bytes.size() > kMaxCodecChangeBytes) {
      throw bad_input("{}: the video's settings change over {} times, or take over {}; export it again", track_.name,
                      kMaxCodecChanges, format_size(kMaxCodecChangeBytes));
    }
    // Decoding may go back to the start, and then needs the first parameter sets again.
    if (const ByteView first = extradata_of(*stream_.codecpar); changes.empty() && data.type != AV_PKT_DATA_PALETTE) {
      changes.push_back({0, data.type, {first.begin(), first.end()}});
    }
    changes.push_back({place, data.type, {bytes.begin(), bytes.end()}});
  }
}

// Matroska may lace frames together, or strip their first bytes.
void VideoScanner::note_place(const AVPacket& packet, const Listing& listing) {
  const auto place = static_cast<std::uint64_t>(packet.pos);
  if (place >= source_.size() || (!listing.packets.empty() && place <= listing.packets.back().offset)) {
    track_.is_addressable = false;
  }
  if (!track_.is_addressable || packet_header_) return;
  // A block starts with its track's number, which says its own length; then two bytes of time and one of flags.
  const std::uint64_t header = demuxer_.container() == ContainerKind::matroska
                                   ? static_cast<std::uint64_t>(std::countl_zero(source_.read({place, 1}).front())) + 4
                                   : 0;
  const ByteView start = data_of(packet).first(std::min(packet.size, 64));
  track_.is_addressable = place + header + start.size() <= source_.size() &&
                          std::ranges::equal(start, source_.read({place + header, start.size()}));
  packet_header_ = header;
}

void VideoScanner::read_headers(const AVPacket& packet, Listing& listing) {
  AVCodecParameters& parameters = *stream_.codecpar;
  VideoPacket& listed = listing.packets.back();
  listed.is_key = listed.is_key || is_intra_only(parameters);
  if (listed.is_key && !probe_) {
    adopt_parameter_sets(packet, parameters);
    probe_.emplace(parameters);
  }
  if (PictureParser::knows_order(parameters)) {
    if (!parser_) parser_.emplace(parameters);
    const CodedPicture& picture = listing.pictures.emplace_back(parser_->read(packet, listed.is_key));
    listed.is_key = picture.is_key;
    listed.is_second_field = picture.is_second_field;
    listed.is_shown = listed.is_shown && !picture.is_second_field && !picture.is_empty;
  }
  if (!listed.is_key) return;
  if (const std::optional<FrameFormat> format = probe_->read(packet)) add_format(track_, *format);
}

void VideoScanner::settle_times(Listing& listing) {
  const std::span<VideoPacket> packets = listing.packets;
  const ContainerKind container = demuxer_.container();
  const auto is_untimed = [](const VideoPacket& packet) { return packet.ticks == kNoTicks && !packet.is_second_field; };
  const double fps = parser_ ? parser_->fps() : 0;
  const double period = track_.ticks_per_second / (fps > 0 ? fps : kAssumedFps);
  if (container == ContainerKind::matroska) {
    // Trimming leaves frames before 0, which FFmpeg gives without a time. Others may need them.
    for (VideoPacket& packet : packets) {
      if (!is_untimed(packet)) continue;
      packet.is_shown = false;
      packet.ticks = -1;
    }
  }
  if ((container == ContainerKind::transport_stream || container == ContainerKind::program_stream) &&
      join_clocks(packets, ticks_in(kLongestClockGap), std::llround(period))) {
    track_.notices.emplace("videos whose clock jumps were joined into one run of time");
  }
  if (std::ranges::any_of(packets, is_untimed)) {
    if (std::ranges::all_of(packets, [](const VideoPacket& packet) { return packet.ticks == kNoTicks; })) {
      track_.declared_fps = fps;
      if (fps == 0) track_.notices.emplace("videos that state no frame rate were taken at 25 frames a second");
    }
    interpolate_times(packets, presentation_order(packets, listing.pictures), period);
  } else if (!listing.pictures.empty()) {
    is_retimed_ = reorder_times(packets, presentation_order(packets, listing.pictures)) || is_retimed_;
  }
  for (std::size_t i = 1; i < packets.size(); ++i) {
    if (packets[i].is_second_field) packets[i].ticks = packets[i - 1].ticks;
  }
}

SharedIndex VideoScanner::finish(Listing listing) {
  settle_times(listing);
  std::vector<VideoPacket>& packets = listing.packets;
  if (demuxer_.container() == ContainerKind::transport_stream) place_transport_damage(packets);
  if (demuxer_.is_mp4() && overlooks_zeros(*stream_.codecpar)) mark_start_of_zeros(source_, packets);
  if (track_.is_addressable) {
    for (VideoPacket& packet : packets) packet.offset += packet_header_.value_or(0);
  }
  track_.parameters = copy_of(*stream_.codecpar);
  return std::make_shared<const VideoIndex>(track_, std::move(packets), listing.last_ticks);
}

void VideoScanner::check_end(const VideoIndex& index) const {
  const ContainerKind container = demuxer_.container();
  const std::int64_t end = index.ticks(index.frames());
  const bool is_all_of_file = container == ContainerKind::other && demuxer_.audio() == nullptr;
  if (index.packets().back().is_damaged || (is_all_of_file && end + ticks_in(1) < declared_end())) {
    throw truncated_video(track_.name, source_);
  }
  // A video CD ends in empty sectors, and raw frames may be black.
  if (demuxer_.is_mp4() || container == ContainerKind::program_stream || track_.codec == "rawvideo") return;
  // The sound may outlast the video, and silence is zeros, so neither sign is enough by itself.
  const std::int64_t last = end - index.ticks(index.frames() - 1);
  if ((declared_end() == 0 || end + last / 2 < declared_end()) && ends_in_zeros(source_)) {
    throw bad_input("{}: the video is truncated (its end is filled with zeros); copy or download it again",
                    track_.name);
  }
}

SharedIndex VideoScanner::scan_all(Mp4Packets mp4_packets) {
  SharedIndex index = scan();
  // FFmpeg distrusts the size that an MP4 gives for H.263, too.
  if (demuxer_.is_mp4() && (mp4_packets == Mp4Packets::sampled || track_.size == Size{})) {
    probe_keyframes(*index);
    Listing listing{{index->packets().begin(), index->packets().end()}, pictures_if_reordered(*index)};
    listing.last_ticks = index->ticks(index->frames()) - index->ticks(index->frames() - 1);
    index.reset();
    index = finish(std::move(listing));
  }
  if (track_.size == Size{}) {
    throw bad_input("{}: the video gives no frame size, or one over the limit; export it again", track_.name);
  }
  return index;
}

void VideoScanner::probe_keyframes(const VideoIndex& index) {
  std::set<std::size_t> places;
  for (const std::int64_t frame : spread_frames(index.frames(), kKeyframesProbed)) places.insert(index.start_of(frame));
  for (const CodecChange& change : track_.changes) places.insert(change.packet);

  FormatProbe probe(*stream_.codecpar);
  PacketReader reader;
  for (const std::size_t place : places) {
    deadline_.check(track_.name);
    if (!index.is_within(place, source_)) continue;
    const AVPacket& packet = reader.read(index, source_, place, /*follows=*/false, deadline_);
    if (const std::optional<FrameFormat> format = probe.read(packet)) add_format(track_, *format);
  }
}

// An MP4 that was copied from an AVI file has B-frames, and only their times of decoding. Its start shows that.
std::vector<CodedPicture> VideoScanner::pictures_if_reordered(const VideoIndex& index) const {
  constexpr std::size_t kPacketsTried = 32;
  const std::span<const VideoPacket> packets = index.packets();
  if (index.reorder_depth() > 0 || !PictureParser::knows_order(*stream_.codecpar)) return {};

  PictureParser parser(*stream_.codecpar);
  PacketReader reader;
  std::vector<CodedPicture> pictures;
  for (std::size_t place = 0; place < packets.size(); ++place) {
    deadline_.check(track_.name);
    const bool is_in_order = place == kPacketsTried && std::ranges::is_sorted(pictures, {}, &CodedPicture::rank);
    if (is_in_order || !index.is_within(place, source_)) return {};
    const AVPacket& packet = reader.read(index, source_, place, /*follows=*/true, deadline_);
    pictures.push_back(parser.read(packet, packets[place].is_key));
  }
  return pictures;
}

SharedIndex index_video(const ByteSource& source, std::string_view name, const Deadline& deadline) {
  return VideoScanner(source, name, deadline).scan_all(VideoScanner::Mp4Packets::unread);
}

SharedIndex inspect_video(const ByteSource& source, std::string_view name, const Deadline& deadline) {
  return VideoScanner(source, name, deadline).scan_all(VideoScanner::Mp4Packets::sampled);
}

}  // namespace ommat
