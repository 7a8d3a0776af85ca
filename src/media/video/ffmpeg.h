#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavcodec/bsf.h>
#include <libavformat/avformat.h>
#include <libavutil/dovi_meta.h>
#include <libavutil/imgutils.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <string>

#include "base/bytes.h"
#include "media/memory.h"

// FFmpeg's headers, and what all its users here need. Other modules do not include this.
namespace ommat {

using CodecContext = Owned<AVCodecContext, avcodec_free_context>;
using Packet = Owned<AVPacket, av_packet_free>;

inline Packet new_packet() { return Packet(allocated(av_packet_alloc())); }

inline double ratio_or_zero(AVRational ratio) { return ratio.num > 0 && ratio.den > 0 ? av_q2d(ratio) : 0; }
inline AVRational frame_rate_of(double fps) { return av_d2q(fps, /*max=*/100'000); }

inline ByteView data_of(const AVPacket& packet) { return {packet.data, static_cast<std::size_t>(packet.size)}; }
ByteView extradata_of(const AVCodecParameters& parameters);
// Empty if there is none of this type.
ByteView side_data_of(const AVCodecParameters& parameters, AVPacketSideDataType type);

// The same codec, size, colours and parameter sets.
bool has_same_coding(const AVCodecParameters& one, const AVCodecParameters& other);

// Keeps one context's messages out of the log. Errors reach users as exceptions.
void mute(AVCodecContext& context);
void mute(AVFormatContext& context);
void mute(SwsContext& context);

// A muted decoder on one thread, not yet opened. Null if this FFmpeg lacks it.
CodecContext new_decoder(const AVCodecParameters& parameters);

// FFmpeg's message for one of its error codes.
std::string ffmpeg_reason(int code);

}  // namespace ommat
