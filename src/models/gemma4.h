#pragma once

#include <array>
#include <memory>

#include "models/family.h"

namespace ommat {

// The most tokens that a picture may become. The model was trained on no other budgets.
inline constexpr std::array kGemma4Budgets = {70, 140, 280, 560, 1120};

// The geometry that Gemma 4's encoder and its preprocessing must agree on.
struct Gemma4Patch {
  explicit Gemma4Patch(const Config& config);

  std::size_t side;  // in pixels
  std::size_t pool;  // patches along the side of a token
};

std::unique_ptr<Encoder> load_gemma4_encoder(Loader& loader, const ModelFiles& files, std::size_t text_width);
std::unique_ptr<Preprocessor> load_gemma4_preprocessor(const ModelFiles& files);

}  // namespace ommat
