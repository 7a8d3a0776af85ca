#pragma once

#include <string>

#include "base/byte_source.h"
#include "base/request.h"

namespace ommat {

inline constexpr std::uint64_t kMaxAudioFileBytes = 512 * kMiB;

enum class MediaKind { picture, dicom, video, audio, pdf, unknown };

// By content, from the first 4 KiB. An MP4, Matroska or Ogg file is audio if its header has sound and no video.
MediaKind sniff_media(const ByteSource& source);

// A Picture (for DICOM and documents too), a Video or an Audio. A video or a large document keeps the source and is not
// read; the others are read whole. Anything else is refused, with what it appears to be.
Part media_part(std::string name, SharedSource source, Detail detail = Detail::automatic,
                const FrameChoice& frames = {});

// Throws if the file is larger than `limit`.
std::shared_ptr<const Bytes> read_whole(const ByteSource& source, std::string_view name, std::uint64_t limit);

// Throws with what the file is, and what was `wanted` ("a video").
[[noreturn]] void refuse_media(const ByteSource& source, std::string_view name, std::string_view wanted);

}  // namespace ommat
