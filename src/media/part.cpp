#include "media/part.h"

#include <utility>

#include "base/byte_reading.h"
#include "base/error.h"
#include "base/fallback.h"
#include "media/document/document.h"
#include "media/sniff.h"
#include "media/video/demuxer.h"

namespace ommat {
namespace {

MediaKind kind_by_streams(const ByteSource& source, MediaKind apparent) {
  const Demuxer demuxer(source, "");
  if (demuxer.video() != nullptr) return MediaKind::video;
  return demuxer.audio() != nullptr ? MediaKind::audio : apparent;
}

// A small file is read at once, which spares a remote one many requests.
Picture picture_part(std::string name, const SharedSource& source, Detail detail) {
  constexpr std::uint64_t kMaxReadAtOnce = 8 * kMiB;
  Picture picture{.name = std::move(name), .detail = detail};
  if (source->size() <= kMaxReadAtOnce) picture.file = read_whole(*source, picture.name, kMaxReadAtOnce);
  picture.document = open_document(picture.name, picture.file ? source_of(picture.file) : source);
  if (picture.document) picture.file = nullptr;
  if (!picture.document && !picture.file) picture.file = read_whole(*source, picture.name, kMaxPictureBytes);
  return picture;
}

}  // namespace

MediaKind sniff_media(const ByteSource& source) {
  const Bytes head = head_of(source, kSniffedBytes);
  const MediaKind kind = apparent_kind(head);
  // A damaged file keeps the kind of its first bytes, and its reader says what is wrong with it.
  return holds_streams(head) ? unless_bad_input([&] { return kind_by_streams(source, kind); }, kind) : kind;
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
      auto file = read_whole(*source, name, kMaxAudioFileBytes);
      return Audio{.name = std::move(name), .file = std::move(file)};
    }
    default:
      refuse_media(*source, name, "a picture, a PDF, a DICOM file, a video or a sound recording");
  }
}

std::shared_ptr<const Bytes> read_whole(const ByteSource& source, std::string_view name, std::uint64_t limit) {
  if (source.size() > limit) {
    throw bad_input("{}: {} is over the limit of {}; give a smaller file", name, format_size(source.size()),
                    format_size(limit));
  }
  return std::make_shared<const Bytes>(source.read_all());
}

void refuse_media(const ByteSource& source, std::string_view name, std::string_view wanted) {
  throw wrong_kind_of_file(head_of(source, kSniffedBytes), name, wanted);
}

}  // namespace ommat
