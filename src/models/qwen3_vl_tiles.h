#pragma once

#include <memory>

#include "models/family.h"

namespace ommat {

// The geometry that Qwen3-VL's encoder and its preprocessing must agree on.
struct Qwen3VlPatch {
  explicit Qwen3VlPatch(const Config& config);

  std::size_t side;    // in pixels
  std::size_t frames;  // a still picture stands in for all of them
  std::size_t merge;   // patches along the side of a token
};

std::unique_ptr<Preprocessor> load_qwen3_vl_preprocessor(const ModelFiles& files);

}  // namespace ommat
