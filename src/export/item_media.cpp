#include "export/item_media.h"

#include <fcntl.h>

#include <numeric>

#include "admission/intake.h"
#include "base/ascii.h"
#include "base/byte_reading.h"
#include "base/descriptor.h"
#include "export/source_changes.h"
#include "media/document/document.h"
#include "media/picture/picture.h"
#include "media/picture/png_writer.h"
#include "media/planes.h"
#include "media/video/mp4_writer.h"
#include "reports/text.h"
#include "sources/names.h"
#include "storage/range_reader.h"

namespace ommat {
namespace {

// Empty for a format that torchvision's ImageFolder passes over.
std::string_view kept_suffix(PictureFormat format) {
  switch (format) {
    case PictureFormat::jpeg:
      return ".jpg";
    case PictureFormat::png:
      return ".png";
    case PictureFormat::webp:
      return ".webp";
    case PictureFormat::bmp:
      return ".bmp";
    case PictureFormat::tiff:
      return ".tif";
    default:
      return "";
  }
}

PictureFile as_png(const Image& image) { return {std::make_shared<const Bytes>(encode_png(image)), ".png"}; }

bool is_part_of_file(const Video& video) { return video.frames.start || video.frames.end; }

void write_clip(const Video& video, const std::filesystem::path& file, const std::stop_token& stop) {
  constexpr double kRounding = 1e-4;
  const SharedIndex index = index_video(*video.file, video.name, {stop});
  const auto frame_from = [&](double seconds) { return index->first_from(index->time(0) + seconds - kRounding); };
  const std::int64_t first = frame_from(video.frames.start.value_or(0));
  const std::int64_t end = video.frames.end ? frame_from(*video.frames.end) : index->frames();
  const double seconds = first < end ? index->time(end) - index->time(first) : 0;
  if (seconds <= 0) throw bad_input("{}: has no frames in the part that was asked about", video.name);

  const RangeReader bytes(video.file, {index->range(first, end)});
  Mp4Writer clip(file, static_cast<double>(end - first) / seconds);
  if (is_keyframe(*index, first) && is_separable(*index, first, end)) {
    clip.copy(*index, bytes, first, end, stop);
  } else {
    std::vector<std::int64_t> frames(static_cast<std::size_t>(end - first));
    std::iota(frames.begin(), frames.end(), first);
    clip.encode(index, bytes, frames, VideoQuality::high, stop);
  }
  clip.finish();
}

}  // namespace

std::optional<ItemMedia> MediaReader::read(JobItem item) {
  ItemMedia media;
  try {
    source_.read_in_order(item, stop_);
    for (Part& part : source_.media(item, stop_)) {
      if (const auto* picture = std::get_if<Picture>(&part)) add_picture(*picture, media);
      if (const auto* pixels = std::get_if<Pixels>(&part)) media.pictures.push_back(as_png(*pixels->image));
      if (auto* video = std::get_if<Video>(&part)) media.videos.push_back(std::move(*video));
    }
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input) throw;
    outcome_.leave_out(Omission::unreadable, error.what());
    return std::nullopt;
  }
  const bool is_empty = media.pictures.empty() && media.videos.empty();
  if (!is_empty && !was_replaced(item)) return media;
  outcome_.leave_out(is_empty ? Omission::not_a_picture : Omission::changed, item.id);
  return std::nullopt;
}

void MediaReader::add_picture(const Picture& picture, ItemMedia& media) {
  Picture shown = picture;
  if (!picture.document) {
    const std::string_view suffix = kept_suffix(probe_picture(*picture.file, picture.name).format);
    if (!suffix.empty()) return media.pictures.push_back({picture.file, suffix});
  } else if (picture.document->format() == Document::Format::tiff && picture.pages.empty() &&
             picture_bytes(picture) <= kMaxPictureBytes) {
    return media.pictures.push_back(
        {std::make_shared<const Bytes>(head_of(picture.document->file(), kMaxPictureBytes)), ".tif"});
  }
  if (shown.detail == Detail::low) shown.detail = Detail::automatic;  // a page's size
  const auto add = [&media](const Image& image) { media.pictures.push_back(as_png(image)); };
  for (Asset& asset : probe_media({.messages = {{.parts = {shown}}}})) {
    asset.working_bytes += Image::kChannels * pixels_in(asset.clip.size);  // the PNG, at worst
    Intake({&asset, 1}, Lane::bulk, stop_).run([&](std::size_t, const Deadline& deadline) {
      decode_frames(asset, add, deadline);
    });
  }
  converted_ += picture.document ? 0 : 1;
}

void MediaReader::finish() const {
  if (converted_ == 0) return;
  outcome_.notes.push_back(
      fmt::format("turned {} into PNG, since trainers do not read the format", count_of(converted_, "file")));
}

std::string suffix_of(const Video& video) {
  const std::string name = ascii::lower(file_name_of(video.name));
  return !is_part_of_file(video) && has_media_suffix(name) ? name.substr(name.rfind('.')) : ".mp4";
}

void write_video(const Video& video, const std::filesystem::path& file, const std::stop_token& stop) {
  if (is_part_of_file(video)) return write_clip(video, file, stop);
  constexpr std::uint64_t kBlock = 8 * kMiB;
  const Descriptor copy(file, O_WRONLY | O_CREAT | O_EXCL);
  for (std::uint64_t offset = 0; offset < video.file->size(); offset += kBlock) {
    if (stop.stop_requested()) throw cancelled();
    copy.write(video.file->read_up_to(offset, kBlock));
  }
}

}  // namespace ommat
