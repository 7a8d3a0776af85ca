#include "admission/tiling.h"

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "admission/intake.h"

namespace ommat {
namespace {

struct HeldFrames {
  Reservation share;  // first, so that it goes back after the pixels are freed
  Frames frames;
};

// Fills one asset's tiles in order. Equal tiles share their pixels.
class TileFiller {
 public:
  TileFiller(const Asset& asset, std::span<Tile> tiles, const Fingerprint& identity, const std::string& salt)
      : asset_(asset), tiles_(tiles), identity_(identity), salt_(salt) {}

  void add(Frames frames) {
    if (filled_ == tiles_.size()) throw mismatch("more");
    Hasher hasher;
    hasher.add(identity_).add_field(salt_);
    for (const Image& frame : frames)
      hasher.add_number(frame.size.width).add_number(frame.size.height).add(frame.pixels);
    Tile& tile = tiles_[filled_++];
    tile.fingerprint = hasher.fingerprint();
    std::shared_ptr<HeldFrames>& held = distinct_[tile.fingerprint];
    if (!held) held = std::make_shared<HeldFrames>(HeldFrames{.frames = std::move(frames)});
    tile.pixels = {held, &held->frames};
  }

  void finish(Intake& intake) {
    if (filled_ != tiles_.size()) throw mismatch("fewer");
    for (const auto& [fingerprint, held] : distinct_) {
      held->share = intake.keep(held->frames.size() * held->frames.front().pixels.size());
    }
  }

 private:
  [[nodiscard]] Error mismatch(std::string_view how) const {
    return bad_input("{}: its header implies {} tiles, but its pixels give {}; save it again", asset_.name,
                     tiles_.size(), how);
  }

  const Asset& asset_;
  std::span<Tile> tiles_;
  const Fingerprint& identity_;
  const std::string& salt_;
  std::size_t filled_ = 0;
  std::unordered_map<Fingerprint, std::shared_ptr<HeldFrames>, FingerprintHash> distinct_;
};

void check_senses(const Request& request, bool sees) {
  for (const Message& message : request.messages) {
    for (const Part& part : message.parts) {
      if (const auto* audio = std::get_if<Audio>(&part)) {
        throw bad_input("{}: this model cannot hear; give a transcript, or an --upstream whose model takes audio",
                        audio->name);
      }
      if (sees || std::holds_alternative<std::string>(part)) continue;
      const auto* picture = std::get_if<Picture>(&part);
      throw bad_input("{}: this model reads only text; choose a vision model, such as SmolVLM",
                      picture != nullptr ? picture->name : std::get<Video>(part).name);
    }
  }
}

}  // namespace

Tiling::Tiling(const Request& request, const Preprocessor* preprocessor, std::uint64_t token_pixels)
    : preprocessor_(preprocessor), token_pixels_(token_pixels) {
  check_senses(request, /*sees=*/preprocessor != nullptr);
  assets_ = survey(request);
  videos_.resize(assets_.size());
  for (std::size_t position = 0; position < assets_.size(); ++position) {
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

// Whatever the detail, a model may go by way of its own full size.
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
    }
  }
  return request;
}

void Tiling::load(std::span<Tile> tiles, const Request& request, const Fingerprint& identity,
                  const std::stop_token& stop) const {
  Intake intake(assets_, request.lane, stop);
  std::vector<Tile> filled(tiles.begin(), tiles.end());  // after an error, its pixels go before their reservation
  std::vector<TileFiller> fillers;
  fillers.reserve(assets_.size());
  for (const Asset& asset : assets_) {
    const auto own = std::ranges::equal_range(filled, fillers.size(), {}, &Tile::picture);
    fillers.emplace_back(asset, std::span(own.begin(), own.end()), identity, request.cache_salt);
  }

  intake.run([&](std::size_t position, const Deadline& deadline) {
    const Asset& asset = assets_[position];
    const VideoLayout& video = videos_[position];
    Frames frames;
    const auto gather = [&](Image frame, std::size_t frames_a_tile) {
      frames.push_back(std::move(frame));
      if (frames.size() == frames_a_tile) fillers[position].add(std::exchange(frames, {}));
    };
    const auto take = [&](Image frame) {
      if (asset.kind == Asset::Kind::video) {
        return gather(preprocessor_->fit(std::move(frame), video), video.frames.size() / video.media.tiles.size());
      }
      for (Image& tile : preprocessor_->cut(std::move(frame), asset.detail)) gather(std::move(tile), 1);
    };
    decode_frames(asset, take, deadline);
  });

  for (TileFiller& filler : fillers) filler.finish(intake);
  std::ranges::move(filled, tiles.begin());
}

std::uint64_t pixels_per_token(const Preprocessor& preprocessor) {
  constexpr Size kSample = {64, 2};  // a thin one costs little to enlarge
  const Size tile = preprocessor.cut(Image(kSample), Detail::low).at(0).size;
  return divide_up(pixels_in(tile), pixels_in(preprocessor.lay_out(kSample, Detail::low).tiles.at(0)));
}

}  // namespace ommat
