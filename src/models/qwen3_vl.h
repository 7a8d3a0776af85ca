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

// Qwen3-VL's vision tower without DeepStack, as Qwen3.5 has it.
std::unique_ptr<Encoder> load_plain_qwen3_vl_encoder(Loader& loader, const ModelFiles& files, std::size_t text_width);

std::unique_ptr<Preprocessor> load_qwen3_vl_preprocessor(const ModelFiles& files);

}  // namespace ommat
