#pragma once

#include <memory>
#include <string>

struct AVCodecContext;
struct AVCodecParameters;
struct AVFormatContext;
struct SwsContext;

namespace ommat {

// Silences FFmpeg and caps its allocations. Both settings are the whole process's, so only a program's main() may
// call this. Without it, ommat mutes its own contexts and leaves the rest as its host has set it.
void claim_ffmpeg_for_process();

// Keeps one context's messages out of the log. Errors reach users as exceptions.
void mute(AVCodecContext& context);
void mute(AVFormatContext& context);
void mute(SwsContext& context);

struct CodecContextDeleter {
  void operator()(AVCodecContext* context) const;
};
using CodecContext = std::unique_ptr<AVCodecContext, CodecContextDeleter>;

// A muted decoder on one thread, not yet opened. Null if this FFmpeg lacks it.
CodecContext new_decoder(const AVCodecParameters& parameters);

// FFmpeg's message for one of its error codes.
std::string ffmpeg_reason(int code);

}  // namespace ommat
