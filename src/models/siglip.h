#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "base/embedder.h"
#include "base/image.h"
#include "base/token.h"
#include "kernels/compute.h"
#include "kernels/precision.h"
#include "models/config.h"
#include "resize/resize.h"

namespace ommat {

// SigLIP, and SigLIP 2 at a fixed size: a tower for pictures and one for texts. Each is loaded on first use.
// One thread at a time may call embed() or load a tower, and any thread the rest.
class Siglip {
 public:
  struct Shape {
    std::size_t dimension = 0;
    Size picture;  // what every picture is resized to, whatever its proportions
    Filter filter = Filter::bicubic;
    std::size_t patches = 0;
    std::size_t text_tokens = 0;  // every text is padded to this, since the tower has no mask
    std::size_t vocabulary = 0;
  };

  [[nodiscard]] static bool runs(const Config& config);
  // Throws if the folder's config.json is not of such a model.
  static Config read_config(const std::filesystem::path& folder);

  Siglip(std::filesystem::path folder, Precision precision, Compute& compute);
  ~Siglip();

  // Ahead of its first use, so that a damaged checkpoint is not taken for a bad input.
  void load_vision_tower(const std::stop_token& stop);
  void load_text_tower(const std::stop_token& stop);

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] LogitScale logit_scale() const { return logit_scale_; }

  // A row for each, not yet of length 1, valid until the next call.
  [[nodiscard]] ConstMatrix embed(std::span<const Image* const> pictures);
  [[nodiscard]] ConstMatrix embed(std::span<const std::vector<TokenId>* const> texts);

 private:
  class VisionTower;
  class TextTower;

  std::filesystem::path folder_;
  Config config_;
  Precision precision_;
  Compute& compute_;
  Shape shape_;
  LogitScale logit_scale_;
  std::unique_ptr<VisionTower> vision_;
  std::unique_ptr<TextTower> text_;
};

}  // namespace ommat
