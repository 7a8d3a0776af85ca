#include "admission/tiling.h"

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "admission/intake.h"
#include "base/option.h"

namespace ommat {
namespace {

struct HeldFrames {
  Reservation share;  // first, so that it goes back after the pixels are freed
  std::shared_ptr<const void> use;
  std::shared_ptr<const Frames> frames;
};

std::uint64_t bytes_in(const Frames& frames) { return frames.size() * frames.front().pixels.size(); }

Fingerprint tile_fingerprint(const Frames& frames, const Fingerprint& identity, const std::string& salt) {
  Hasher hasher;
  hasher.add(identity).add_field(salt);
  for (const Image& frame : frames) hasher.add_number(frame.size.width).add_number(frame.size.height).add(frame.pixels);
  return hasher.fingerprint();
}

// Each distinct tile takes its share of the reservation along, since the cache may drop it at any time.
void fill_tiles(std::span<Tile> tiles, const DecodeCache::Found& found, Intake& intake) {
  std::unordered_map<const Frames*, std::shared_ptr<const HeldFrames>> distinct;
  for (std::size_t index = 0; index < tiles.size(); ++index) {
    const auto& [fingerprint, pixels] = found.decoded->tiles.at(index);
    std::shared_ptr<const HeldFrames>& held = distinct[pixels.get()];
    if (!held) held = std::make_shared<const HeldFrames>(HeldFrames{intake.keep(bytes_in(*pixels)), found.use, pixels});
    tiles[index].fingerprint = fingerprint;
    tiles[index].pixels = {held, pixels.get()};
  }
}

const std::string& visual_name(const Part& part) {
  if (const auto* picture = std::get_if<Picture>(&part)) return picture->name;
  if (const auto* pixels = std::get_if<Pixels>(&part)) return pixels->name;
  return std::get<Video>(part).name;
}

void check_modalities(const Request& request, bool has_vision) {
  for (const Message& message : request.messages) {
    for (const Part& part : message.parts) {
      if (const auto* audio = std::get_if<Audio>(&part)) {
        throw bad_input("{}: this model cannot hear; give a transcript, or an {} whose model takes audio", audio->name,
                        option::kUpstream);
      }
      if (has_vision || std::holds_alternative<std::string>(part)) continue;
      throw bad_input("{}: this model reads only text; choose a vision model, such as SmolVLM", visual_name(part));
    }
  }
}

}  // namespace

Tiling::Tiling(const Request& request, const Preprocessor* preprocessor, std::uint64_t token_pixels, Detail auto_detail)
    : preprocessor_(preprocessor), token_pixels_(token_pixels) {
  check_modalities(request, /*has_vision=*/preprocessor != nullptr);
  assets_ = probe_media(request);
  videos_.resize(assets_.size());
  for (std::size_t position = 0; position < assets_.size(); ++position) {
    if (assets_[position].detail == Detail::automatic) assets_[position].detail = auto_detail;
    assets_[position].kind == Asset::Kind::video ? lay_out_video(position) : lay_out_picture(position);
    assets_[position].working_bytes += preprocessing_bytes(assets_[position].clip.size);
    layout_assets_.resize(layouts_.size(), position);
  }
}

void Tiling::lay_out_picture(std::size_t position) {
  Asset& asset = assets_[position];
  const MediaLayout layout = preprocessor_->lay_out(asset.clip.size, asset.detail);
  asset.kept_bytes = asset.frames.size() * pixels_of(layout) * Image::kChannels;
  layouts_.insert(layouts_.end(), asset.frames.size(), layout);
}

void Tiling::lay_out_video(std::size_t position) {
  Asset& asset = assets_[position];
  VideoLayout& layout = videos_[position];
  layout = preprocessor_->lay_out(asset.clip, std::get<Video>(asset.part).frames, asset.detail);
  asset.frames = layout.frames;
  check_frame_count(assets_);
  asset.kept_bytes = asset.frames.size() * pixels_in(layout.frame_size) * Image::kChannels;
  layouts_.push_back(layout.media);
}

std::uint64_t Tiling::pixels_of(const MediaLayout& layout) const {
  std::uint64_t tokens = 0;
  for (const Size grid : layout.tiles) tokens += pixels_in(grid);
  return tokens * token_pixels_;
}

// Whatever the detail, a model may resize to its own full size first.
std::uint64_t Tiling::preprocessing_bytes(Size picture) const {
  return resize_bytes(picture, pixels_of(preprocessor_->lay_out(picture, Detail::high)));
}

Request Tiling::with_frames_as_pictures(Request request) const {
  auto asset = assets_.begin();
  for (Message& message : request.messages) {
    for (Part& part : std::exchange(message.parts, {})) {
      const Asset* media = std::holds_alternative<std::string>(part) ? nullptr : &*asset++;
      if (media != nullptr && media->kind == Asset::Kind::dicom) {
        message.parts.insert(message.parts.end(), media->frames.size(), Picture{.name = media->name});
      } else {
        message.parts.push_back(std::move(part));
      }
      for (; asset != assets_.end() && asset->continues_part; ++asset) message.parts.push_back(asset->part);
    }
  }
  return request;
}

Decoded Tiling::decode(std::size_t position, std::size_t tiles, const Fingerprint& identity, const std::string& salt,
                       const Deadline& deadline) const {
  const Asset& asset = assets_[position];
  const VideoLayout& video = videos_[position];
  const auto mismatch = [&](std::string_view how) {
    return bad_input("{}: its header implies {} tiles, but its pixels give {}; save it again", asset.name, tiles, how);
  };
  Decoded decoded;
  std::unordered_map<Fingerprint, std::shared_ptr<const Frames>, FingerprintHash> distinct;  // equal tiles share pixels
  const auto add_tile = [&](Frames frames) {
    if (decoded.tiles.size() == tiles) throw mismatch("more");
    const Fingerprint fingerprint = tile_fingerprint(frames, identity, salt);
    std::shared_ptr<const Frames>& pixels = distinct[fingerprint];
    if (!pixels) {
      decoded.bytes += bytes_in(frames);
      pixels = std::make_shared<const Frames>(std::move(frames));
    }
    decoded.tiles.push_back({fingerprint, pixels});
  };
  Frames pending;
  const auto gather = [&](Image frame, std::size_t frames_a_tile) {
    pending.push_back(std::move(frame));
    if (pending.size() == frames_a_tile) add_tile(std::exchange(pending, {}));
  };
  const auto take = [&](Image frame) {
    if (asset.kind == Asset::Kind::video) {
      return gather(preprocessor_->fit(std::move(frame), video), video.frames.size() / video.media.tiles.size());
    }
    for (Image& tile : preprocessor_->cut(std::move(frame), asset.detail)) gather(std::move(tile), 1);
  };
  decoded.text_layer = decode_frames(asset, take, deadline);
  if (decoded.tiles.size() != tiles) throw mismatch("fewer");
  return decoded;
}

std::vector<std::string> Tiling::load(std::span<Tile> tiles, const Request& request, const Fingerprint& identity,
                                      std::uint64_t backend_id, const std::stop_token& stop) const {
  const auto tiles_of = [&](std::size_t position) {
    const auto own = std::ranges::equal_range(tiles, position, {}, &Tile::picture);
    return std::span(own.begin(), own.end());
  };
  Intake intake(assets_, request.lane, stop);
  std::vector<DecodeCache::Found> found(assets_.size());  // after an error, its pixels go before their reservation
  intake.run([&](std::size_t position, const Deadline& deadline) {
    found[position] = decode_cache().get(assets_[position], backend_id, request.cache_salt, deadline, [&] {
      return decode(position, tiles_of(position).size(), identity, request.cache_salt, deadline);
    });
  });
  std::vector<std::string> text_layers;
  for (std::size_t position = 0; position < assets_.size(); ++position) {
    fill_tiles(tiles_of(position), found[position], intake);
    if (const std::string& text = found[position].decoded->text_layer; !text.empty()) text_layers.push_back(text);
  }
  return text_layers;
}

std::uint64_t pixels_per_token(const Preprocessor& preprocessor) {
  constexpr Size kSample = {64, 2};  // a thin one costs little to enlarge
  const Size tile = preprocessor.cut(Image(kSample), Detail::low).at(0).size;
  return divide_up(pixels_in(tile), pixels_in(preprocessor.lay_out(kSample, Detail::low).tiles.at(0)));
}

}  // namespace ommat
