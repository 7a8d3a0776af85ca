#include "label/check_digest.h"

#include <algorithm>
#include <array>

#include "admission/preview.h"
#include "base/byte_reading.h"
#include "base/error.h"
#include "base/hash.h"
#include "media/document/document.h"
#include "sources/pages.h"
#include "storage/store.h"

namespace ommat {
namespace {

// Videos are too large to read for each check. An edit moves their bytes, which a few pieces show.
void add_pieces_of(const ByteSource& file, Hasher& digest) {
  constexpr std::uint64_t kPieces = 4;
  const std::uint64_t piece = std::min<std::uint64_t>(16 * kKiB, file.size());
  digest.add_number(file.size());
  for (std::uint64_t i = 0; i < kPieces; ++i) digest.add(file.read({(file.size() - piece) * i / (kPieces - 1), piece}));
}

// A page counts by its pixels, so its check outlasts an edit of other pages.
void add_picture_of(const Picture& picture, const JobItem& item, Hasher& digest, const std::stop_token& stop) {
  if (!picture.document) {
    digest.add_field(as_text(*picture.file));
  } else if (page_of(item)) {
    decode_samples(
        picture, std::array{0.0}, /*max_side=*/1, [&](const Image& page) { digest.add_field(as_text(page.pixels)); },
        stop);
  } else {
    digest.add_field(as_text(head_of(picture.document->file(), kMaxPictureBytes)));
  }
}

void add_media_of(const Source& source, const JobItem& item, Hasher& digest, const std::stop_token& stop) {
  if (source.kind() == Source::Kind::video_frames) {
    return add_pieces_of(*open_source(source.path_of(item).value_or(""), {.stop = stop}), digest);
  }
  for (const Part& part : source.media(item, stop)) {
    if (const auto* picture = std::get_if<Picture>(&part)) add_picture_of(*picture, item, digest, stop);
    if (const auto* pixels = std::get_if<Pixels>(&part)) digest.add_field(as_text(pixels->image->pixels));
    if (const auto* audio = std::get_if<Audio>(&part)) digest.add_field(as_text(*audio->file));
    if (const auto* video = std::get_if<Video>(&part)) add_pieces_of(*video->file, digest);
  }
}

}  // namespace

std::string check_digest(const Labeller& labeller, const JobItem& item, std::size_t prompt,
                         const std::stop_token& stop) {
  const Source& source = labeller.source();
  // The content versions of these do not depend on a file's time.
  if (source.is_dataset() || is_remote(source.name()) || is_remote(item.location)) return "";
  Hasher digest;
  digest.add_field(labeller.question(item, prompt));
  try {
    add_media_of(source, item, digest, stop);
  } catch (const Error& error) {
    if (error.fault() == Fault::cancelled) throw;
    return "";
  }
  constexpr std::size_t kDigits = 32;
  return digest.hex().substr(0, kDigits);
}

bool still_holds(const Labeller& labeller, const JobItem& item, const Check& check) {
  if (check.prompt >= labeller.questions().prompts.size()) return false;
  const std::vector<std::string>& choices = labeller.questions().choices(check.prompt);
  if (!choices.empty() && std::ranges::count(choices, check.answer) == 0) return false;
  if (check.content_version == item.content_version) return true;
  return !check.digest.empty() && check.digest == check_digest(labeller, item, check.prompt, {});
}

}  // namespace ommat
