#pragma once

#include <memory>

#include "models/family.h"

namespace ommat {

// The geometry that Idefics3's encoder and its preprocessing must agree on.
struct Idefics3Tile {
  explicit Idefics3Tile(const Config& config);

  [[nodiscard]] std::size_t patches() const { return grid * grid; }
  [[nodiscard]] std::size_t tokens() const { return patches() / (merge * merge); }

  std::size_t side;   // in pixels
  std::size_t patch;  // in pixels
  std::size_t grid;   // patches along a side
  std::size_t merge;  // patches along the side of a token
};

std::unique_ptr<Preprocessor> load_idefics3_preprocessor(const ModelFiles& files);

}  // namespace ommat
