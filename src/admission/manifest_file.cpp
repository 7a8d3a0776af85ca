#include <string>

#include "admission/manifest.h"
#include "base/ascii.h"
#include "base/byte_reading.h"
#include "base/error.h"
#include "media/part.h"
#include "media/picture/picture.h"
#include "media/video/audio.h"

namespace ommat {
namespace {

AssetManifest read_file_manifest(ByteView file, std::string_view label) {
  const SharedSource source = borrowed_source(file);
  switch (sniff_media(*source)) {
    case MediaKind::picture:
    case MediaKind::dicom: {
      const PictureInfo info = measure_picture(file, label);
      const std::string_view family = info.format == PictureFormat::dicom ? "application" : "image";
      return {fmt::format("{}/{}", family, ascii::lower(format_name(info.format))), info.size.width, info.size.height,
              info.frames};
    }
    case MediaKind::audio: {
      const AudioInfo info = probe_audio(source, label);
      return {.media_type = std::string(info.media_type), .duration_seconds = info.duration_seconds};
    }
    // The plan makes no estimate of these two, whatever else their headers say.
    case MediaKind::video:
      return {"video/*"};
    case MediaKind::pdf:
      return {"application/pdf"};
    case MediaKind::unknown:
      break;
  }
  refuse_media(*source, label, "a picture, DICOM, audio, video or PDF file");
}

// A codec's own message, which errors give in brackets, may quote the file.
std::string without_codec_message(std::string message) {
  const std::size_t first = message.find(" (");
  const std::size_t last = message.rfind(')');
  if (first < last && last != std::string::npos) message.erase(first, last + 1 - first);
  return message;
}

}  // namespace

AssetManifest manifest_of_file(ByteView file, std::size_t position) {
  try {
    return read_file_manifest(file, fmt::format("asset {}", position));
  } catch (const Error& error) {
    throw Error(error.fault(), without_codec_message(error.what()));
  }
}

}  // namespace ommat
