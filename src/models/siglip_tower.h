#pragma once

#include <string>
#include <vector>

#include "models/config.h"
#include "models/loader.h"
#include "models/pixels.h"
#include "models/vision_block.h"

// The parts of SigLIP's towers. Idefics3 and SmolVLM use its vision tower too.
namespace ommat {

// A tower's transformer, in which every token attends to every other.
struct SiglipLayers {
  struct Variant {
    std::size_t default_width = 768;
    std::size_t default_heads = 12;
    const char* final_norm = "post_layernorm";
    Role role = Role::encoder;
    Role first_out_role = role;  // of the first layer's attention output
  };

  SiglipLayers(Loader& loader, const Config& config, const std::string& prefix, const Variant& variant);

  Precision precision;
  std::size_t width;
  std::size_t heads;
  std::size_t hidden_width;
  double epsilon;
  std::vector<VisionBlock> blocks;
  LayerNorm final_norm;
};

// Turns a square picture into a token for each patch, with its position.
class PatchEmbedding {
 public:
  struct Geometry {
    std::size_t patch = 0;  // in pixels
    std::size_t grid = 0;   // patches along a side
  };

  PatchEmbedding(Loader& loader, const std::string& prefix, Geometry geometry, std::size_t width,
                 const PixelLevels& levels);

  // `x` is [grid², width].
  void embed(Compute& compute, const Image& picture, Scratch& scratch, Matrix x) const;

 private:
  Geometry geometry_;
  PixelLevels levels_;
  Weights projection_;
  std::vector<float> positions_;
};

}  // namespace ommat
