#pragma once

#include <memory>

#include "models/family.h"

namespace ommat {

// The geometry that Gemma 4's encoder and its preprocessing must agree on.
struct Gemma4Patch {
  explicit Gemma4Patch(const Config& config);

  std::size_t side;  // in pixels
  std::size_t pool;  // patches along the side of a token
};

std::unique_ptr<Preprocessor> load_gemma4_preprocessor(const ModelFiles& files);

}  // namespace ommat
