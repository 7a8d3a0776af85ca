#include <cmath>
#include <memory>

#include "fuzzer.h"
#include "media/audio.h"
#include "media/part.h"
#include "media/video.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ommat;
  const SharedSource source = source_of(std::make_shared<const Bytes>(data, data + size));
  fuzz::succeeds([&] {
    if (sniff_media(*source) == MediaKind::video) {
      const Clip clip = probe_video(source, "video", {});
      fuzz::require(clip.frames > 0 && clip.size.width > 0 && clip.size.height > 0, "a video has pixels");
      fuzz::require(clip.fps > 0 && std::isfinite(clip.fps) && std::isfinite(clip.seconds), "a video has a rate");
    } else {
      const AudioInfo info = probe_audio(source, "sound");
      fuzz::require(info.duration_seconds > 0 && info.sample_rate > 0 && info.channels > 0, "a sound has samples");
    }
  });
  return 0;
}
