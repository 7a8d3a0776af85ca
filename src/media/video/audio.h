#pragma once

#include <string_view>

#include "base/byte_source.h"

namespace ommat {

struct AudioInfo {
  std::string_view media_type;  // "audio/" and wav, mpeg, flac, ogg, mp4, aac or webm
  double duration_seconds = 0;  // above 0
  int sample_rate = 0;
  int channels = 0;
};

// Reads headers, or the first packets where those give no length. Throws bad_input for anything but sound. `name` says
// in an error whose bytes they are.
AudioInfo probe_audio(const SharedSource& source, std::string_view name);

}  // namespace ommat
