#include "models/idefics3.h"

#include <algorithm>

#include "kernels/attention.h"
#include "kernels/linear.h"
#include "kernels/norm.h"
#include "models/llama.h"
#include "models/pixels.h"
#include "models/siglip_tower.h"

namespace ommat {
namespace {

constexpr SiglipLayers::Variant kIdefics3Layers = {.default_width = 1152, .default_heads = 16};

// One tile to its language-model tokens: SigLIP, then the connector.
class TileEncoder final : public Encoder {
 public:
  TileEncoder(Loader& loader, const ModelFiles& files, std::size_t text_width);

  [[nodiscard]] EncoderPass encode(EncoderWorkspace& work, const Frames& tile) const override;

 private:
  ConstMatrix connect(EncoderWorkspace& work, ConstMatrix x) const;

  Idefics3Tile tile_;
  SiglipLayers layers_;
  PatchEmbedding patches_;
  Weights connector_;
};

EncoderPass TileEncoder::encode(EncoderWorkspace& work, const Frames& tile) const {
  Compute& compute = work.compute;
  const std::size_t width = layers_.width;
  const Matrix both = work.kept.padded_matrix(tile_.patches(), 2 * width);
  const Matrix x = both.col_range(0, width);
  const Matrix context = both.col_range(width, width);
  patches_.embed(compute, tile.front(), work.wide, x);  // [patches, width]
  for (const VisionBlock& block : layers_.blocks) {
    const Matrix qkv = work.wide.padded_matrix(x.rows, 3 * width);
    block.project(compute, x, qkv);                                       // [patches, 3 x width]
    attend_all(compute, qkv, layers_.heads, layers_.precision, context);  // [patches, width]
    co_await kEndOfSlice;
    block.finish(compute, context, x);  // [patches, width]
    co_await kEndOfSlice;
  }
  co_return connect(work, x);  // [patches / merge², text width]
}

// The pixel shuffle joins each square of patches into one row, in (row, column, channel) order.
ConstMatrix TileEncoder::connect(EncoderWorkspace& work, ConstMatrix x) const {
  Compute& compute = work.compute;
  const std::size_t width = layers_.width;
  const Matrix normed = work.narrow.matrix(x.rows, width);
  layer_norm(compute, x, layers_.final_norm, normed);
  const Matrix merged = work.wide.matrix(tile_.tokens(), connector_.inputs);  // [tokens, merge² x width]
  const std::size_t merge = tile_.merge;
  compute.for_each_row(x.rows, [&](std::size_t index) {
    const std::size_t row = index / tile_.grid;
    const std::size_t column = index % tile_.grid;
    float* token = merged.row(row / merge * (tile_.grid / merge) + column / merge);
    std::copy_n(normed.row(index), width, token + (row % merge * merge + column % merge) * width);
  });
  const Matrix tokens = work.narrow.matrix(merged.rows, connector_.outputs);
  linear(compute, merged, connector_, tokens);
  return tokens;
}

TileEncoder::TileEncoder(Loader& loader, const ModelFiles& files, std::size_t text_width)
    : tile_(files.config),
      layers_(loader, files.config.section("vision_config"), "model.vision_model.", kIdefics3Layers),
      patches_(loader, "model.vision_model.", {tile_.patch, tile_.grid}, layers_.width,
               pixel_levels(image_settings(files.folder))) {
  const Shape connector_shape = {text_width, layers_.width * tile_.merge * tile_.merge};
  connector_ = loader.linear(Role::bridge, {{"model.connector.modality_projection.proj", connector_shape}});
}

Network load(Loader& loader, const ModelFiles& files) {
  const Config text = files.text_config();
  text.require("model_type", "llama");
  Network network;
  network.decoder = load_llama(loader, text, {"model.text_model.", files.config.flag("tie_word_embeddings", false)});
  network.encoder = std::make_unique<TileEncoder>(loader, files, network.decoder->shape().media_width);
  return network;
}

}  // namespace

extern const Family kIdefics3 = {
    .model_types = {"idefics3", "smolvlm"},
    .default_context_length = 2048,
    .load_network = load,
    .load_preprocessor = load_idefics3_preprocessor,
};

}  // namespace ommat
