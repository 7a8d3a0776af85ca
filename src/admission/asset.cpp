#include "admission/asset.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/error.h"
#include "base/frame_spacing.h"
#include "base/option.h"
#include "media/document/document.h"
#include "media/document/page_ranges.h"
#include "media/part.h"
#include "media/picture/picture.h"
#include "media/video/video.h"

namespace ommat {
namespace {

constexpr auto kMaxProbeTime = std::chrono::seconds(60);

void describe_picture(Asset& asset, ByteView file, std::optional<int> max_frames) {
  const PictureInfo info = probe_picture(file, asset.name);
  const int frames = std::min(info.shown_frames(), max_frames.value_or(info.shown_frames()));
  if (static_cast<std::size_t>(frames) > kMaxPictures) {
    throw bad_input(
        "{}: has {} frames, over the limit of {} pictures in a request; take evenly spaced ones with {}, or "
        "with max_frames over HTTP",
        asset.name, frames, kMaxPictures, option::kMaxFrames);
  }
  asset.kind = info.format == PictureFormat::dicom ? Asset::Kind::dicom : Asset::Kind::picture;
  asset.clip = {.size = info.size, .frames = info.shown_frames()};
  asset.frames = spread_frames(info.shown_frames(), frames);
  asset.working_bytes = std::max(info.working_bytes, pixels_in(info.size) * Image::kChannels);
}

void describe_pixels(Asset& asset, const Image& image) {
  const Size size = image.size;
  if (size.width < 1 || size.height < 1) {
    throw bad_input("{}: has {}x{} pixels; give a picture that is not empty", asset.name, size.width, size.height);
  }
  check_picture_size(asset.name, size.width, size.height);
  asset.clip = {.size = size, .frames = 1};
  asset.frames = {0};
  asset.working_bytes = picture_working_bytes(size);
}

void check_frame_choice(const Video& video) {
  const FrameChoice& choice = video.frames;
  if (const int most = choice.max_frames.value_or(1); most < 1 || most > kMaxVideoFrames) {
    throw bad_input("{}: max_frames is {}; give a number from 1 to {}", video.name, most, kMaxVideoFrames);
  }
  if (const double fps = choice.fps.value_or(1); !std::isfinite(fps) || fps <= 0) {
    throw bad_input("{}: fps is {}; give a number above 0", video.name, fps);
  }
}

// The clip is opened again to decode it: its index may be large, and nothing is reserved while a request waits.
void describe_video(Asset& asset, const Video& video, const Deadline& deadline) {
  check_frame_choice(video);
  const MediaKind kind = sniff_media(*video.file);
  if (kind == MediaKind::dicom) {
    describe_picture(asset, *read_whole(*video.file, video.name, kMaxPictureBytes), video.frames.max_frames);
    asset.working_bytes += video.file->size();
    return;
  }
  if (kind != MediaKind::video) refuse_media(*video.file, video.name, "a video");
  const VideoClip clip(video.file, video.name, video.frames, deadline);
  asset.kind = Asset::Kind::video;
  asset.clip = clip.clip();
  asset.clip_start = clip.start();
  asset.working_bytes = clip.working_bytes();
}

void describe_pages(const Picture& whole, const SharedDocument& document, std::vector<Asset>& assets,
                    const Deadline& deadline) {
  const std::size_t count = document->pages(deadline);
  require_pages(whole.pages, count, whole.name);
  const std::vector<std::size_t> pages = pages_among(whole.pages, count);
  if (assets.size() + pages.size() > kMaxPictures) {
    throw bad_input(
        "{}: its {} pages take the request past the limit of {} pictures; choose some with {}, or with pages over "
        "HTTP, or ask about each with `label`",
        whole.name, pages.size(), kMaxPictures, option::kPages);
  }
  for (const std::size_t page : pages) {
    const PageInfo info = document->probe(page, whole.detail, deadline);
    const std::string name = document->name_of(page);
    assets.push_back(
        {.kind = Asset::Kind::page,
         .part = Picture{.name = name, .detail = whole.detail, .pages = {{page, page}}, .document = document},
         .name = name,
         .detail = whole.detail,
         .clip = {.size = info.size, .frames = 1},
         .continues_part = page != pages.front(),
         .frames = {0},
         .working_bytes = info.working_bytes});
  }
}

Asset describe_part(const Part& part, const Deadline& deadline) {
  if (const auto* picture = std::get_if<Picture>(&part)) {
    Asset asset{.part = part, .name = picture->name, .detail = picture->detail};
    require_pages(picture->pages, 1, asset.name);
    describe_picture(asset, *picture->file, std::nullopt);
    return asset;
  }
  if (const auto* pixels = std::get_if<Pixels>(&part)) {
    Asset asset{.part = part, .name = pixels->name, .detail = pixels->detail};
    describe_pixels(asset, *pixels->image);
    return asset;
  }
  if (const auto* video = std::get_if<Video>(&part)) {
    Asset asset{.part = part, .name = video->name, .detail = video->detail};
    describe_video(asset, *video, deadline);
    return asset;
  }
  const auto& audio = std::get<Audio>(part);
  const SharedSource source = source_of(audio.file);
  if (sniff_media(*source) == MediaKind::pdf) refuse_media(*source, audio.name, "a sound recording");
  return {.kind = Asset::Kind::audio, .part = part, .name = audio.name, .sound = probe_audio(source, audio.name)};
}

}  // namespace

std::vector<Asset> probe_media(const Request& request) {
  const Deadline deadline{.at = Clock::now() + kMaxProbeTime};
  std::vector<Asset> assets;
  for (const Message& message : request.messages) {
    for (const Part& part : message.parts) {
      if (std::holds_alternative<std::string>(part)) continue;
      const auto* picture = std::get_if<Picture>(&part);
      if (const SharedDocument document = picture != nullptr ? document_of(*picture) : nullptr) {
        describe_pages(*picture, document, assets, deadline);
      } else {
        assets.push_back(describe_part(part, deadline));
      }
    }
  }
  std::size_t pictures = 0;
  for (const Asset& asset : assets) pictures += asset.frames.size();
  if (pictures > kMaxPictures) {
    throw bad_input("the request has {} pictures or DICOM frames, over the limit of {}; send fewer", pictures,
                    kMaxPictures);
  }
  return assets;
}

void check_frame_count(std::span<const Asset> assets) {
  std::size_t frames = 0;
  for (const Asset& asset : assets) {
    frames += asset.frames.size();
    if (frames <= kMaxRequestFrames) continue;
    throw bad_input("{}: takes the request past the limit of {} pictures and frames; take fewer frames", asset.name,
                    kMaxRequestFrames);
  }
}

std::string decode_frames(const Asset& asset, const std::function<void(Image)>& on_frame, const Deadline& deadline) {
  const auto emit = [&](Image frame) {
    deadline.check(asset.name);
    if (frame.size != asset.clip.size) {
      throw bad_input("{}: its header says {}x{}, but its pixels are {}x{}; save it again", asset.name,
                      asset.clip.size.width, asset.clip.size.height, frame.size.width, frame.size.height);
    }
    on_frame(std::move(frame));
  };
  const auto decode_file = [&](ByteView file) {
    decode_picture_frames(file, asset.name, asset.frames, emit, deadline);
  };

  deadline.check(asset.name);
  if (const auto* picture = std::get_if<Picture>(&asset.part)) {
    if (asset.kind == Asset::Kind::page) {
      DrawnPage page = picture->document->draw(picture->pages.front().first, asset.clip.size, deadline);
      emit(std::move(page.image));
      return std::move(page.text);
    }
    decode_file(*picture->file);
  } else if (const auto* pixels = std::get_if<Pixels>(&asset.part)) {
    emit(*pixels->image);
  } else if (const auto* video = std::get_if<Video>(&asset.part); asset.kind == Asset::Kind::dicom) {
    decode_file(*read_whole(*video->file, video->name, kMaxPictureBytes));
  } else if (video != nullptr) {
    const VideoClip clip(video->file, asset.name, video->frames, deadline);
    clip.decode(asset.frames, [&](std::size_t, Image frame) { emit(std::move(frame)); }, deadline);
  }
  return "";
}

Part file_part(std::string name, SharedSource source, Detail detail, const FrameChoice& frames) {
  if (frames.max_frames && sniff_media(*source) == MediaKind::dicom) {
    return Video{.name = std::move(name), .file = std::move(source), .detail = detail, .frames = frames};
  }
  return media_part(std::move(name), std::move(source), detail, frames);
}

// The first pass gives the new width at the old height, except that a very tall picture is shortened first. A picture
// may be resized twice, so a quarter more is counted for the start of the second time.
std::uint64_t resize_bytes(Size picture, std::uint64_t resized_pixels) {
  const double width = picture.width;
  const double height = std::min<double>(picture.height, 100 * width);
  const double first_pass = std::sqrt(static_cast<double>(resized_pixels) * height * std::max(width, height));
  return (static_cast<std::uint64_t>(first_pass) + resized_pixels + resized_pixels / 4) * Image::kChannels;
}

}  // namespace ommat
