#pragma once

#include <string_view>

#include "base/byte_source.h"

namespace ommat {

struct AudioInfo {
  std::string_view media_type;  // "audio/wav", "audio/mpeg", "audio/flac", "audio/ogg", "audio/mp4"
  double duration_seconds = 0;  // above 0
  int sample_rate = 0;
  int channels = 0;
};

// Reads headers only, of WAV, MP3, FLAC, Ogg or M4A, or throws bad_input. `name` says in an error whose bytes they are.
AudioInfo probe_audio(const SharedSource& source, std::string_view name);

}  // namespace ommat
