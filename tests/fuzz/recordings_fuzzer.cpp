#include <array>
#include <cmath>
#include <memory>

#include "fuzzer.h"
#include "media/part.h"
#include "media/video/audio.h"
#include "media/video/video.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ommat;
  claim_ffmpeg_for_process();
  const SharedSource source = source_of(std::make_shared<const Bytes>(data, data + size));
  fuzz::succeeds([&] {
    if (sniff_media(*source) == MediaKind::video) {
      const VideoClip video(source, "video", {});
      const Clip& clip = video.clip();
      fuzz::require(clip.frames > 0 && clip.size.width > 0 && clip.size.height > 0, "a video has pixels");
      fuzz::require(clip.fps > 0 && std::isfinite(clip.fps) && std::isfinite(clip.seconds), "a video has a rate");
      if (clip.size.width * clip.size.height > 1 << 16 || clip.frames > 64) return;
      video.decode(std::array{clip.frames / 2, clip.frames - 1}, [&](std::size_t, const Image& frame) {
        fuzz::require(frame.size == clip.size, "a frame has the size that the header gives");
      });
    } else {
      const AudioInfo info = probe_audio(source, "sound");
      fuzz::require(info.duration_seconds > 0 && info.sample_rate > 0 && info.channels > 0, "a sound has samples");
    }
  });
  return 0;
}
