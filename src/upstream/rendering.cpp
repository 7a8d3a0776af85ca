#include "upstream/rendering.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "admission/decode_cache.h"
#include "admission/intake.h"
#include "base/base64.h"
#include "base/frame_spacing.h"
#include "media/part.h"
#include "media/picture/jpeg_writer.h"
#include "media/picture/picture.h"
#include "media/picture/png_writer.h"
#include "resize/fit.h"
#include "resize/resize.h"

namespace ommat::upstream {
namespace {

constexpr double kDefaultFps = 1;
constexpr int kDefaultMaxFrames = 32;
constexpr int kFrameQuality = 90;
constexpr std::uint64_t kMaxLosslessPixels = 2'000'000;
constexpr std::uint64_t kMaxLosslessPagePixels = 2048 * 2048;  // print is small as a PNG, and JPEG blurs it

int long_side_of_frames(Detail detail) {
  if (detail == Detail::automatic) return 768;
  return detail == Detail::low ? 512 : 1536;
}

std::vector<std::int64_t> choose_frames(const Clip& clip, const FrameChoice& choice) {
  const double most = choice.max_frames.value_or(kDefaultMaxFrames);
  const double wanted = std::clamp(std::ceil(clip.seconds * choice.fps.value_or(kDefaultFps)), 1.0, most);
  return spread_frames(clip.frames, std::min(clip.frames, static_cast<std::int64_t>(wanted)));
}

// As a PNG, a phone's photo would be more than services accept.
bool is_sent_as_jpeg(const Asset& asset) {
  if (asset.kind == Asset::Kind::page) return pixels_in(asset.clip.size) > kMaxLosslessPagePixels;
  const bool is_file = asset.kind == Asset::Kind::picture && std::holds_alternative<Picture>(asset.part);
  return asset.kind == Asset::Kind::video || (is_file && pixels_in(asset.clip.size) > kMaxLosslessPixels);
}

// Noise takes a little over 3 bytes a pixel in a PNG, and about 1 in a JPEG.
std::uint64_t max_frame_file_bytes(const Asset& asset) {
  const std::uint64_t raw = pixels_in(sent_size(asset)) * Image::kChannels;
  return kKiB + (is_sent_as_jpeg(asset) ? raw / 2 : raw + raw / 4);
}

std::uint64_t own_file_bytes(const Asset& asset) {
  if (const auto* picture = std::get_if<Picture>(&asset.part)) return picture->file->size();
  return std::get<Audio>(asset.part).file->size();
}

// Servers ignore orientation, transparency and colour profiles, so a picture goes as it came only if that shows the
// same.
bool is_rendered(const Asset& asset) {
  if (asset.kind == Asset::Kind::page) return true;
  const auto* picture = std::get_if<Picture>(&asset.part);
  return picture != nullptr ? !needs_no_conversion(*picture->file, asset.name) : asset.kind != Asset::Kind::audio;
}

std::string caption_of(const Asset& video, std::int64_t frame) {
  return fmt::format("Frame at {:.2f} s:", video.clip_start + static_cast<double>(frame) / video.clip.fps);
}

Decoded render(const Asset& asset, const Deadline& deadline) {
  if (!is_rendered(asset)) {
    // The pixels are not kept, but a broken picture is refused before a reply has begun.
    decode_frames(asset, [](const Image&) {}, deadline);
    return {};
  }
  const bool is_video = asset.kind == Asset::Kind::video;
  Decoded rendered;
  auto number = asset.frames.begin();
  const auto add_frame = [&](Image frame) {
    if (is_video) {
      rendered.parts.emplace_back(caption_of(asset, *number++));
      frame = resize(std::move(frame), sent_size(asset), Filter::bicubic);
    }
    Bytes file = is_sent_as_jpeg(asset) ? encode_jpeg(frame, kFrameQuality) : encode_png(frame);
    rendered.bytes += file.size();
    rendered.parts.emplace_back(Picture{asset.name, std::make_shared<const Bytes>(std::move(file)), asset.detail});
  };
  decode_frames(asset, add_frame, deadline);
  return rendered;
}

std::vector<Part> parts_to_send(const Asset& asset, std::uint64_t backend_id, std::string_view salt,
                                const Deadline& deadline) {
  if (asset.kind == Asset::Kind::audio) return {asset.part};
  const auto found = std::make_shared<const DecodeCache::Found>(
      decode_cache().get(asset, backend_id, salt, deadline, [&] { return render(asset, deadline); }));
  if (!is_rendered(asset)) return {asset.part};
  std::vector<Part> parts = found->decoded->parts;
  for (Part& part : parts) {
    // The cache's entry is in use for as long as the request has these files.
    if (auto* frame = std::get_if<Picture>(&part)) frame->file = {found, frame->file.get()};
  }
  return parts;
}

std::uint64_t bytes_kept(const Asset& asset, const std::vector<Part>& parts) {
  if (!is_rendered(asset)) return asset.kept_bytes;
  std::uint64_t bytes = 0;
  for (const Part& part : parts) {
    if (const auto* frame = std::get_if<Picture>(&part))
      bytes += frame->file->size() + base64_bytes(frame->file->size());
  }
  return bytes;
}

}  // namespace

Size sent_size(const Asset& asset) {
  if (asset.kind != Asset::Kind::video) return asset.clip.size;
  return fit_within(asset.clip.size, long_side_of_frames(asset.detail));
}

std::vector<Asset> validate_media(const Request& request) {
  std::vector<Asset> assets = probe_media(request);
  for (Asset& asset : assets) {
    if (!is_rendered(asset)) {
      asset.kept_bytes = base64_bytes(own_file_bytes(asset));
      continue;
    }
    if (asset.kind == Asset::Kind::video) {
      asset.frames = choose_frames(asset.clip, std::get<Video>(asset.part).frames);
      asset.working_bytes += resize_bytes(asset.clip.size, pixels_in(sent_size(asset)));
    }
    const std::uint64_t file = max_frame_file_bytes(asset);
    asset.working_bytes += file;
    asset.kept_bytes = asset.frames.size() * (file + base64_bytes(file));
  }
  check_frame_count(assets);
  check_plan(assets);
  return assets;
}

Reservation render_media(Request& request, const std::vector<Asset>& assets, std::uint64_t backend_id,
                         const std::stop_token& stop) {
  Intake intake(assets, request.lane, stop);
  std::vector<std::vector<Part>> rendered(assets.size());
  intake.run([&](std::size_t position, const Deadline& deadline) {
    rendered[position] = parts_to_send(assets[position], backend_id, request.cache_salt, deadline);
  });

  std::uint64_t kept = 0;
  std::size_t position = 0;
  for (Message& message : request.messages) {
    for (Part& part : std::exchange(message.parts, {})) {
      if (std::holds_alternative<std::string>(part)) {
        message.parts.push_back(std::move(part));
        continue;
      }
      do {
        kept += bytes_kept(assets[position], rendered[position]);
        std::ranges::move(rendered[position++], std::back_inserter(message.parts));
      } while (position < assets.size() && assets[position].continues_part);
    }
  }
  return intake.keep(kept);
}

}  // namespace ommat::upstream
