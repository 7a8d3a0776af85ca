#pragma once

#include <cstdint>
#include <span>
#include <stop_token>
#include <vector>

#include "admission/asset.h"
#include "admission/decode_cache.h"
#include "admission/prompt.h"
#include "models/model.h"

namespace ommat {

// A request's media as a local model takes them: laid out from their headers, and later decoded into tiles.
class Tiling {
 public:
  // `preprocessor` is null for a text model. `token_pixels` is what pixels_per_token gave for it. Pictures whose
  // detail is automatic are taken at `auto_detail`.
  Tiling(const Request& request, const Preprocessor* preprocessor, std::uint64_t token_pixels, Detail auto_detail);

  [[nodiscard]] std::span<const Asset> assets() const { return assets_; }
  // One for each picture, page, DICOM frame and video, in order.
  [[nodiscard]] std::span<const MediaLayout> layouts() const { return layouts_; }
  [[nodiscard]] std::size_t asset_of(std::size_t layout) const { return layout_assets_[layout]; }

  // The request with a picture part for each DICOM frame and page, so that a chat template writes a place for each.
  [[nodiscard]] Request with_frames_as_pictures(Request request) const;

  // Waits for the memory budget. Each tile's pixels hold their share until the last pointer to them is dropped.
  // Returns the text layers of the pages that have one.
  std::vector<std::string> load(std::span<Tile> tiles, const Request& request, const Fingerprint& identity,
                                std::uint64_t backend_id, const std::stop_token& stop) const;

 private:
  void lay_out_picture(std::size_t position);
  void lay_out_video(std::size_t position);
  [[nodiscard]] std::uint64_t pixels_of(const MediaLayout& layout) const;
  [[nodiscard]] std::uint64_t preprocessing_bytes(Size picture) const;
  [[nodiscard]] Decoded decode(std::size_t position, std::size_t tiles, const Fingerprint& identity,
                               const std::string& salt, const Deadline& deadline) const;

  const Preprocessor* preprocessor_;
  std::uint64_t token_pixels_;
  std::vector<Asset> assets_;
  std::vector<VideoLayout> videos_;  // by asset; empty for what is no video
  std::vector<MediaLayout> layouts_;
  std::vector<std::size_t> layout_assets_;
};

// How many pixels of a tile one token stands for, measured on a small picture.
std::uint64_t pixels_per_token(const Preprocessor& preprocessor);

}  // namespace ommat
