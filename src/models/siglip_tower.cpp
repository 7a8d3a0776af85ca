#include "models/siglip_tower.h"

#include <algorithm>

namespace ommat {

SiglipLayers::SiglipLayers(Loader& loader, const Config& config, const std::string& prefix, const Variant& variant)
    : precision(loader.precision()),
      width(config.size("hidden_size", variant.default_width)),
      heads(config.size("num_attention_heads", variant.default_heads)),
      hidden_width(config.size("intermediate_size", 3072)),
      epsilon(config.positive("layer_norm_eps", 1e-6)) {
  config.require("hidden_act", "gelu_pytorch_tanh");
  if (width % heads != 0) throw config.wrong("num_attention_heads", "must divide hidden_size");
  const Role role = variant.role;
  for (std::size_t layer = 0; layer < config.size("num_hidden_layers", 12); ++layer) {
    const std::string at = fmt::format("{}encoder.layers.{}.", prefix, layer);
    const auto square = [&](const char* name) { return Loader::Layer{at + name, {width, width}, true}; };
    blocks.push_back({
        .attention_norm = loader.layer_norm(at + "layer_norm1", width, epsilon),
        .qkv =
            loader.linear(role, {square("self_attn.q_proj"), square("self_attn.k_proj"), square("self_attn.v_proj")}),
        .out = loader.linear(layer == 0 ? variant.first_out_role : role, {square("self_attn.out_proj")}),
        .mlp_norm = loader.layer_norm(at + "layer_norm2", width, epsilon),
        .up = loader.linear(role, {{at + "mlp.fc1", {hidden_width, width}, true}}),
        .down = loader.linear(role, {{at + "mlp.fc2", {width, hidden_width}, true}}),
    });
  }
  final_norm = loader.layer_norm(prefix + variant.final_norm, width, epsilon);
}

PatchEmbedding::PatchEmbedding(Loader& loader, const std::string& prefix, Geometry geometry, std::size_t width,
                               const PixelLevels& levels)
    : geometry_(geometry), levels_(levels) {
  const Shape shape = {width, Image::kChannels, geometry.patch, geometry.patch};
  projection_ = loader.linear(Role::bridge, {{prefix + "embeddings.patch_embedding", shape, true}});
  positions_ = loader.floats(prefix + "embeddings.position_embedding.weight", {geometry.grid * geometry.grid, width});
}

// A convolution whose stride is its size is a linear layer on patches in (channel, y, x) order.
void PatchEmbedding::embed(Compute& compute, const Image& picture, Scratch& scratch, Matrix x) const {
  const std::size_t patch = geometry_.patch;
  const std::size_t grid = geometry_.grid;
  const Matrix patches = scratch.matrix(x.rows, projection_.inputs);  // [patches, 3 x patch²]
  compute.for_each_row(x.rows, [&](std::size_t index) {
    float* to = patches.row(index);
    for (std::size_t channel = 0; channel < Image::kChannels; ++channel) {
      for (std::size_t y = 0; y < patch; ++y) {
        const std::uint8_t* from = picture.row(index / grid * patch + y) + index % grid * patch * Image::kChannels;
        for (std::size_t i = 0; i < patch; ++i) *to++ = levels_[channel][from[i * Image::kChannels + channel]];
      }
    }
    std::copy_n(&positions_[index * x.cols], x.cols, x.row(index));
  });
  linear(compute, patches, projection_, x, Finish::add);
}

}  // namespace ommat
