#include <algorithm>
#include <utility>

#include "kernels/attention.h"
#include "kernels/linear.h"
#include "kernels/norm.h"
#include "models/idefics3_tiles.h"
#include "models/llama.h"
#include "models/pixels.h"
#include "models/vision_block.h"

namespace ommat {
namespace {

// One tile to its language-model tokens: SigLIP, then the connector.
class TileEncoder final : public Encoder {
 public:
  TileEncoder(Loader& loader, const ModelFiles& files, std::size_t text_width);

  [[nodiscard]] EncoderPass encode(Compute& compute, const Frames& tile) override;

 private:
  void embed_patches(Compute& compute, const Image& tile, Matrix x);
  ConstMatrix connect(Compute& compute, ConstMatrix x);

  Idefics3Tile tile_;
  PixelLevels levels_;
  Precision precision_;
  std::size_t width_ = 0;
  std::size_t heads_ = 0;
  Weights patch_embedding_;
  std::vector<float> position_embedding_;
  std::vector<VisionBlock> blocks_;
  LayerNorm final_norm_;
  Weights connector_;

  Scratch narrow_, wide_;
  Scratch spare_;  // the last pass's memory, since fresh pages are slow to get
};

EncoderPass TileEncoder::encode(Compute& compute, const Frames& tile) {
  Scratch memory = std::exchange(spare_, {});
  const Matrix both = memory.padded_matrix(tile_.patches(), 2 * width_);
  const Matrix x = both.col_range(0, width_);
  const Matrix context = both.col_range(width_, width_);
  embed_patches(compute, tile.front(), x);  // [patches, width]
  for (const VisionBlock& block : blocks_) {
    const Matrix qkv = wide_.padded_matrix(x.rows, 3 * width_);
    block.project(compute, x, qkv);                         // [patches, 3 x width]
    attend_all(compute, qkv, heads_, precision_, context);  // [patches, width]
    co_await kEndOfSlice;
    block.finish(compute, context, x);  // [patches, width]
    co_await kEndOfSlice;
  }
  spare_ = std::move(memory);
  co_return connect(compute, x);  // [patches / merge², text width]
}

// A convolution whose stride is its size is a linear layer on patches in (channel, y, x) order.
void TileEncoder::embed_patches(Compute& compute, const Image& tile, Matrix x) {
  const Matrix patches = wide_.matrix(x.rows, patch_embedding_.inputs);  // [patches, 3 x patch²]
  compute.for_each_row(x.rows, [&](std::size_t index) {
    float* to = patches.row(index);
    for (std::size_t channel = 0; channel < Image::kChannels; ++channel) {
      for (std::size_t y = 0; y < tile_.patch; ++y) {
        const std::uint8_t* from =
            tile.row(index / tile_.grid * tile_.patch + y) + index % tile_.grid * tile_.patch * Image::kChannels;
        for (std::size_t i = 0; i < tile_.patch; ++i) *to++ = levels_[channel][from[i * Image::kChannels + channel]];
      }
    }
    std::copy_n(&position_embedding_[index * width_], width_, x.row(index));
  });
  linear(compute, patches, patch_embedding_, x, Finish::add);
}

// The pixel shuffle joins each square of patches into one row, in (row, column, channel) order.
ConstMatrix TileEncoder::connect(Compute& compute, ConstMatrix x) {
  const Matrix normed = narrow_.matrix(x.rows, width_);
  layer_norm(compute, x, final_norm_, normed);
  const Matrix merged = wide_.matrix(tile_.tokens(), connector_.inputs);  // [tokens, merge² x width]
  const std::size_t merge = tile_.merge;
  compute.for_each_row(x.rows, [&](std::size_t index) {
    const std::size_t row = index / tile_.grid;
    const std::size_t column = index % tile_.grid;
    float* token = merged.row(row / merge * (tile_.grid / merge) + column / merge);
    std::copy_n(normed.row(index), width_, token + (row % merge * merge + column % merge) * width_);
  });
  const Matrix tokens = narrow_.matrix(merged.rows, connector_.outputs);
  linear(compute, merged, connector_, tokens);
  return tokens;
}

TileEncoder::TileEncoder(Loader& loader, const ModelFiles& files, std::size_t text_width)
    : tile_(files.config), levels_(pixel_levels(image_settings(files))), precision_(loader.precision()) {
  const Config config = files.config.section("vision_config");
  config.require("hidden_act", "gelu_pytorch_tanh");
  width_ = config.size("hidden_size", 1152);
  heads_ = config.size("num_attention_heads", 16);
  if (width_ % heads_ != 0) throw config.wrong("num_attention_heads", "must divide hidden_size");
  const std::size_t hidden = config.size("intermediate_size", 3072);
  const double epsilon = config.positive("layer_norm_eps", 1e-6);

  const std::string prefix = "model.vision_model.";
  const Shape patch_shape = {width_, Image::kChannels, tile_.patch, tile_.patch};
  patch_embedding_ = loader.linear(Role::bridge, {{prefix + "embeddings.patch_embedding", patch_shape, true}});
  position_embedding_ = loader.floats(prefix + "embeddings.position_embedding.weight", {tile_.patches(), width_});
  for (std::size_t layer = 0; layer < config.size("num_hidden_layers", 12); ++layer) {
    const std::string at = fmt::format("{}encoder.layers.{}.", prefix, layer);
    const auto square = [&](const char* name) { return Loader::Layer{at + name, {width_, width_}, true}; };
    blocks_.push_back({
        .attention_norm = loader.layer_norm(at + "layer_norm1", width_, epsilon),
        .qkv = loader.linear(Role::encoder,
                             {square("self_attn.q_proj"), square("self_attn.k_proj"), square("self_attn.v_proj")}),
        .out = loader.linear(Role::encoder, {square("self_attn.out_proj")}),
        .mlp_norm = loader.layer_norm(at + "layer_norm2", width_, epsilon),
        .up = loader.linear(Role::encoder, {{at + "mlp.fc1", {hidden, width_}, true}}),
        .down = loader.linear(Role::encoder, {{at + "mlp.fc2", {width_, hidden}, true}}),
    });
  }
  final_norm_ = loader.layer_norm(prefix + "post_layernorm", width_, epsilon);
  const Shape connector_shape = {text_width, width_ * tile_.merge * tile_.merge};
  connector_ = loader.linear(Role::bridge, {{"model.connector.modality_projection.proj", connector_shape}});
}

Network load(Loader& loader, const ModelFiles& files) {
  const Config text = files.config.section("text_config");
  text.require("model_type", "llama");
  Network network;
  network.decoder = load_llama(loader, text, {"model.text_model.", files.config.flag("tie_word_embeddings", false)});
  network.encoder = std::make_unique<TileEncoder>(loader, files, network.decoder->shape().media_width);
  return network;
}

}  // namespace

extern const Family kIdefics3 = {
    .model_types = {"idefics3", "smolvlm"},
    .context_length = [](const Config& config) { return llama_context_length(config.section("text_config")); },
    .load_network = load,
    .load_preprocessor = load_idefics3_preprocessor,
};

}  // namespace ommat
