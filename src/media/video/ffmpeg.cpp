#include "media/video/ffmpeg.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "base/units.h"
#include "media/video/video.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxFfmpegBlock = 256 * kMiB;  // a few bytes of header can ask for a table of gigabytes
constexpr int kMutingOffset = AV_LOG_TRACE;          // added to a message's level

// FFmpeg adds an integer of the context to each message's level, if the context's class says where that lies. Only
// decoders have one, so the others keep it in their field for the caller's own data.
template <typename Context>
void mute_by_class(Context& context) {
  static const AVClass muted = [&context] {
    AVClass copy = *context.av_class;
    copy.log_level_offset_offset = offsetof(Context, opaque);
    return copy;
  }();
  std::memcpy(static_cast<void*>(&context.opaque), &kMutingOffset, sizeof kMutingOffset);
  context.av_class = &muted;
}

}  // namespace

void claim_ffmpeg_for_process() {
  av_log_set_level(AV_LOG_QUIET);
  av_max_alloc(kMaxFfmpegBlock);
}

ByteView extradata_of(const AVCodecParameters& parameters) {
  return {parameters.extradata, static_cast<std::size_t>(parameters.extradata_size)};
}

ByteView side_data_of(const AVCodecParameters& parameters, AVPacketSideDataType type) {
  const AVPacketSideData* found =
      av_packet_side_data_get(parameters.coded_side_data, parameters.nb_coded_side_data, type);
  return found != nullptr ? ByteView(found->data, found->size) : ByteView();
}

bool has_same_coding(const AVCodecParameters& one, const AVCodecParameters& other) {
  return one.codec_id == other.codec_id && one.codec_tag == other.codec_tag && one.width == other.width &&
         one.height == other.height && one.color_range == other.color_range && one.color_space == other.color_space &&
         one.color_primaries == other.color_primaries && one.color_trc == other.color_trc &&
         std::ranges::equal(extradata_of(one), extradata_of(other));
}

void mute(AVCodecContext& context) { context.log_level_offset = kMutingOffset; }
void mute(AVFormatContext& context) { mute_by_class(context); }
void mute(SwsContext& context) { mute_by_class(context); }

CodecContext new_decoder(const AVCodecParameters& parameters) {
  const AVCodec* kind = parameters.codec_id == AV_CODEC_ID_AV1 ? avcodec_find_decoder_by_name("libdav1d")
                                                               : avcodec_find_decoder(parameters.codec_id);
  if (kind == nullptr) return nullptr;
  CodecContext codec(allocated(avcodec_alloc_context3(kind)));
  if (avcodec_parameters_to_context(codec.get(), &parameters) < 0) throw std::bad_alloc();
  codec->thread_count = 1;
  mute(*codec);
  return codec;
}

std::string ffmpeg_reason(int code) {
  if (code == AVERROR_INVALIDDATA) return "invalid data";
  std::array<char, AV_ERROR_MAX_STRING_SIZE> words{};
  av_strerror(code, words.data(), words.size());
  return words.data();
}

}  // namespace ommat
