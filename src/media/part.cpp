#include "media/part.h"

#include <utility>

#include "base/byte_reading.h"
#include "base/error.h"
#include "media/document/document.h"
#include "media/sniff.h"
#include "media/video/demuxer.h"

namespace ommat {
namespace {

// A damaged file keeps the kind of its first bytes, and its reader says what is wrong with it.
MediaKind kind_by_streams(const ByteSource& source, MediaKind apparent) {
  try {
    const Demuxer demuxer(source, "");
    if (demuxer.video() != nullptr) return MediaKind::video;
    return demuxer.audio() != nullptr ? MediaKind::audio : apparent;
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input) throw;
    return apparent;
  }
}

std::shared_ptr<const Bytes> whole_of(const ByteSource& source, std::string_view name, std::uint64_t limit) {
  if (source.size() > limit) {
    throw bad_input("{}: {} is over the limit of {}; give a smaller file", name, format_size(source.size()),
                    format_size(limit));
  }
  return std::make_shared<const Bytes>(source.read({0, source.size()}));
}

// A small file is read at once, which spares a remote one many requests.
Picture picture_part(std::string name, const SharedSource& source, Detail detail) {
  constexpr std::uint64_t kMostReadAtOnce = 8 * kMiB;
  Picture picture{.name = std::move(name), .detail = detail};
  if (source->size() <= kMostReadAtOnce) picture.file = whole_of(*source, picture.name, kMostReadAtOnce);
  picture.document = open_document(picture.name, picture.file ? source_of(picture.file) : source);
  if (picture.document) picture.file = nullptr;
  if (!picture.document && !picture.file) picture.file = whole_of(*source, picture.name, kMaxPictureBytes);
  return picture;
}

}  // namespace

MediaKind sniff_media(const ByteSource& source) {
  const Bytes head = head_of(source, kSniffedBytes);
  const MediaKind kind = apparent_kind(head);
  return holds_streams(head) ? kind_by_streams(source, kind) : kind;
}

Part media_part(std::string name, SharedSource source, Detail detail, const FrameChoice& frames) {
  switch (sniff_media(*source)) {
    case MediaKind::picture:
    case MediaKind::dicom:
    case MediaKind::pdf:
      return picture_part(std::move(name), source, detail);
    case MediaKind::video:
      return Video{.name = std::move(name), .file = std::move(source), .detail = detail, .frames = frames};
    case MediaKind::audio: {
      auto file = whole_of(*source, name, kMaxAudioFileBytes);
      return Audio{.name = std::move(name), .file = std::move(file)};
    }
    default:
      refuse_media(*source, name, "a picture, a PDF, a DICOM file, a video or a sound recording");
  }
}

void refuse_media(const ByteSource& source, std::string_view name, std::string_view wanted) {
  throw wrong_kind_of_file(head_of(source, kSniffedBytes), name, wanted);
}

}  // namespace ommat
