#include "media/video/ffmpeg.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libswscale/swscale.h>
}

#include <array>
#include <cstddef>
#include <cstring>

#include "base/units.h"
#include "media/memory.h"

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

void mute(AVCodecContext& context) { context.log_level_offset = kMutingOffset; }
void mute(AVFormatContext& context) { mute_by_class(context); }
void mute(SwsContext& context) { mute_by_class(context); }

void CodecContextDeleter::operator()(AVCodecContext* context) const { avcodec_free_context(&context); }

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
