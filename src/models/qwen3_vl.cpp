#include "models/qwen3_vl.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "kernels/attention.h"
#include "kernels/linear.h"
#include "kernels/rotary.h"
#include "models/llama.h"
#include "models/pixels.h"
#include "models/rotary_config.h"
#include "models/vision_block.h"

namespace ommat {
namespace {

// One picture or pair of frames to its tokens. A token's row is its embedding, then what DeepStack adds to each of the
// language model's first layers.
class Qwen3VlEncoder final : public Encoder {
 public:
  Qwen3VlEncoder(Loader& loader, const ModelFiles& files, std::size_t text_width, bool has_deep_stack);

  [[nodiscard]] EncoderPass encode(EncoderWorkspace& work, const Frames& tile) const override;
  [[nodiscard]] std::size_t deep_layers() const { return deep_mergers_.size(); }

 private:
  struct Merger {
    LayerNorm norm;  // as wide as a patch, or as all of a token's
    Weights up;
    Weights down;
  };

  struct Place {
    std::size_t row;
    std::size_t column;
  };

  [[nodiscard]] Place place_of(std::size_t patch, Place grid) const;
  void embed_patches(EncoderWorkspace& work, const Frames& tile, Place grid, std::size_t first, Matrix x) const;
  void embed_position(Place place, Place grid, float* x) const;
  void merge(EncoderWorkspace& work, const Merger& merger, ConstMatrix x, Matrix tokens) const;

  Qwen3VlPatch patch_;
  PixelLevels levels_;
  Precision precision_;
  std::size_t width_ = 0;
  std::size_t text_width_;
  std::size_t heads_ = 0;
  std::vector<float> frequencies_;  // for rows, and the same again for columns
  Weights patch_embedding_;
  std::size_t table_side_ = 0;
  std::vector<float> position_table_;
  std::vector<VisionBlock> blocks_;
  std::map<std::size_t, Merger> deep_mergers_;  // by the block that they follow
  Merger merger_;
};

// x is [patches, width] throughout, and qkv [patches, 3 x width]. The result is [patches / merge², (1 + deep layers) x
// text width]: a token's embedding, then what DeepStack adds to it after each of the text model's first layers.
EncoderPass Qwen3VlEncoder::encode(EncoderWorkspace& work, const Frames& tile) const {
  Compute& compute = work.compute;
  const Place grid{tile.front().size.height / patch_.side, tile.front().size.width / patch_.side};
  const std::size_t patches = grid.row * grid.column;
  const std::size_t square = patch_.merge * patch_.merge;
  Scratch x_memory, qkv_memory, angles_memory;  // not kept, as a tile may be huge
  const Matrix x = x_memory.matrix(patches, width_);
  const Matrix qkv = qkv_memory.padded_matrix(patches, 3 * width_);
  const Matrix context = qkv.col_range(0, width_);  // each query is read before its result replaces it
  const Matrix angles = angles_memory.matrix(patches, width_ / heads_);
  const Matrix tokens = work.kept.matrix(patches / square, text_width_ * (1 + deep_layers()));
  const std::vector<Slice> slices = slices_of(patches, square);

  compute.for_each_row(patches, [&](std::size_t index) {
    const Place place = place_of(index, grid);
    std::vector<std::size_t> positions(frequencies_.size(), place.column);
    std::fill_n(positions.begin(), positions.size() / 2, place.row);
    rotary_angles(frequencies_, positions, {angles.row(index), angles.cols});
  });
  for (const Slice slice : slices) embed_patches(work, tile, grid, slice.first, slice.of(x));

  for (std::size_t layer = 0, deep = 0; layer < blocks_.size(); ++layer) {
    const VisionBlock& block = blocks_[layer];
    for (const Slice slice : slices) {
      block.project(compute, slice.of(x), slice.of(qkv));
      compute.for_each_row(slice.count, [&](std::size_t r) {
        rotate_heads({qkv.row(slice.first + r), 2 * width_}, {angles.row(slice.first + r), angles.cols});
      });
      co_await kEndOfSlice;
    }
    for (std::size_t head = 0; head < heads_; head += slice_heads(patches)) {
      attend_all(compute, qkv, heads_, precision_, context, head, slice_heads(patches));
      co_await kEndOfSlice;
    }
    const auto deep_merger = deep_mergers_.find(layer);
    deep += deep_merger != deep_mergers_.end() ? 1 : 0;
    for (const Slice slice : slices) {
      block.finish(compute, slice.of(context), slice.of(x));
      const Matrix own = tokens.row_range(slice.first / square, slice.count / square);
      if (deep_merger != deep_mergers_.end()) {
        merge(work, deep_merger->second, slice.of(x), own.col_range(deep * text_width_, text_width_));
      }
      if (layer + 1 == blocks_.size()) merge(work, merger_, slice.of(x), own.col_range(0, text_width_));
      co_await kEndOfSlice;
    }
  }
  co_return tokens;
}

// Patches go token by token, and row by row within each.
Qwen3VlEncoder::Place Qwen3VlEncoder::place_of(std::size_t patch, Place grid) const {
  const std::size_t merge = patch_.merge;
  const std::size_t token = patch / (merge * merge);
  const std::size_t columns = grid.column / merge;
  return {token / columns * merge + patch / merge % merge, token % columns * merge + patch % merge};
}

// The convolution is a linear layer on patches in (channel, frame, y, x) order.
void Qwen3VlEncoder::embed_patches(EncoderWorkspace& work, const Frames& tile, Place grid, std::size_t first,
                                   Matrix x) const {
  Compute& compute = work.compute;
  const Matrix patches = work.wide.matrix(x.rows, patch_embedding_.inputs);
  compute.for_each_row(x.rows, [&](std::size_t index) {
    const Place place = place_of(first + index, grid);
    float* to = patches.row(index);
    for (std::size_t plane = 0; plane < Image::kChannels * patch_.frames; ++plane) {
      const std::size_t channel = plane / patch_.frames;
      const Image& frame = tile[plane % patch_.frames % tile.size()];
      for (std::size_t y = 0; y < patch_.side; ++y) {
        const std::uint8_t* from =
            frame.row(place.row * patch_.side + y) + place.column * patch_.side * Image::kChannels;
        for (std::size_t i = 0; i < patch_.side; ++i) *to++ = levels_[channel][from[i * Image::kChannels + channel]];
      }
    }
    embed_position(place, grid, x.row(index));
  });
  linear(compute, patches, patch_embedding_, x, Finish::add);
}

// Samples the table bilinearly, with its corners on the grid's.
void Qwen3VlEncoder::embed_position(Place place, Place grid, float* x) const {
  using Tap = std::pair<std::size_t, float>;
  const auto taps = [&](std::size_t index, std::size_t size) {
    const float at =
        static_cast<float>(index * (table_side_ - 1)) / static_cast<float>(std::max<std::size_t>(size - 1, 1));
    const auto before = static_cast<std::size_t>(at);
    const float past = at - static_cast<float>(before);
    return std::array{Tap{before, 1 - past}, Tap{std::min(before + 1, table_side_ - 1), past}};
  };
  std::fill_n(x, width_, 0.0F);
  for (const auto& [row, row_weight] : taps(place.row, grid.row)) {
    for (const auto& [column, column_weight] : taps(place.column, grid.column)) {
      const float* entry = &position_table_[(row * table_side_ + column) * width_];
      for (std::size_t i = 0; i < width_; ++i) x[i] += entry[i] * (row_weight * column_weight);
    }
  }
}

// A token's patches are neighbours in memory, so joining them is only another view. This GELU is the exact one.
void Qwen3VlEncoder::merge(EncoderWorkspace& work, const Merger& merger, ConstMatrix x, Matrix tokens) const {
  Compute& compute = work.compute;
  const std::size_t norm_width = merger.norm.gain.size();
  const Matrix normed = work.narrow.matrix(x.rows * width_ / norm_width, norm_width);
  const Matrix hidden = work.wide.matrix(tokens.rows, merger.up.outputs);
  layer_norm(compute, {x.data, normed.rows, norm_width}, merger.norm, normed);
  linear(compute, {normed.data, tokens.rows, merger.up.inputs}, merger.up, hidden);
  compute.for_each_row(hidden.rows, [&](std::size_t r) {
    for (float& value : std::span(hidden.row(r), hidden.cols))
      value *= (1 + std::erf(value / std::numbers::sqrt2_v<float>)) / 2;
  });
  linear(compute, hidden, merger.down, tokens);
}

Qwen3VlEncoder::Qwen3VlEncoder(Loader& loader, const ModelFiles& files, std::size_t text_width, bool has_deep_stack)
    : patch_(files.config),
      levels_(pixel_levels(image_settings(files.folder))),
      precision_(loader.precision()),
      text_width_(text_width) {
  constexpr double kEpsilon = 1e-6;
  const Config config = files.config.section("vision_config");
  config.require("hidden_act", "gelu_pytorch_tanh");
  width_ = config.size("hidden_size", 1152);
  heads_ = config.size("num_heads", 16);
  if (width_ % (4 * heads_) != 0) throw config.wrong("num_heads", "four times it must divide hidden_size");
  const std::size_t hidden = config.size("intermediate_size", 4304);
  const std::size_t entries = config.size("num_position_embeddings", 2304);
  table_side_ = static_cast<std::size_t>(std::sqrt(entries));
  const std::vector<float> one_axis = rotary_frequencies(config, width_ / heads_ / 2, 10'000);
  frequencies_ = one_axis;
  frequencies_.insert(frequencies_.end(), one_axis.begin(), one_axis.end());

  const std::string prefix = "model.visual.";
  const Shape patch_shape = {width_, Image::kChannels, patch_.frames, patch_.side, patch_.side};
  patch_embedding_ = loader.linear(Role::bridge, {{prefix + "patch_embed.proj", patch_shape, true}});
  position_table_ = loader.floats(prefix + "pos_embed.weight", {entries, width_});
  for (std::size_t layer = 0; layer < config.size("depth", 27); ++layer) {
    const std::string at = fmt::format("{}blocks.{}.", prefix, layer);
    blocks_.push_back({
        .attention_norm = loader.layer_norm(at + "norm1", width_, kEpsilon),
        .qkv = loader.linear(Role::encoder, {{at + "attn.qkv", {3 * width_, width_}, true}}),
        .out = loader.linear(Role::encoder, {{at + "attn.proj", {width_, width_}, true}}),
        .mlp_norm = loader.layer_norm(at + "norm2", width_, kEpsilon),
        .up = loader.linear(Role::encoder, {{at + "mlp.linear_fc1", {hidden, width_}, true}}),
        .down = loader.linear(Role::encoder, {{at + "mlp.linear_fc2", {width_, hidden}, true}}),
    });
  }

  const std::size_t joined = width_ * patch_.merge * patch_.merge;
  const auto load_merger = [&](const std::string& at, std::size_t norm_width) {
    return Merger{.norm = loader.layer_norm(at + "norm", norm_width, kEpsilon),
                  .up = loader.linear(Role::bridge, {{at + "linear_fc1", {joined, joined}, true}}),
                  .down = loader.linear(Role::bridge, {{at + "linear_fc2", {text_width, joined}, true}})};
  };
  merger_ = load_merger(prefix + "merger.", width_);
  if (!has_deep_stack) return;
  const char* deep_key = "deepstack_visual_indexes";
  const std::vector<double> deep = config.has(deep_key) ? config.numbers(deep_key) : std::vector<double>{8, 16, 24};
  for (std::size_t i = 0; i < deep.size(); ++i) {
    if (deep[i] < 0 || deep[i] >= static_cast<double>(blocks_.size()))
      throw config.wrong(deep_key, "each must be below depth");
    deep_mergers_[static_cast<std::size_t>(deep[i])] =
        load_merger(fmt::format("{}deepstack_merger_list.{}.", prefix, i), joined);
  }
}

Network load_qwen3_vl(Loader& loader, const ModelFiles& files) {
  const Config text = files.text_config();
  const GridPairs grid_pairs = grid_pairs_in(text, {.rows = 20, .columns = 20});
  auto encoder =
      std::make_unique<Qwen3VlEncoder>(loader, files, text.size("hidden_size", 4096), /*has_deep_stack=*/true);
  const LlamaVariant qwen3{.prefix = "model.language_model.",
                           .tied = files.config.flag("tie_word_embeddings", text.flag("tie_word_embeddings", false)),
                           .norms_heads = true,
                           .deep_layers = encoder->deep_layers(),
                           .grid_pairs = grid_pairs,
                           .rope_theta = 500'000};
  return {.decoder = load_llama(loader, text, qwen3), .encoder = std::move(encoder)};
}

}  // namespace

std::unique_ptr<Encoder> load_plain_qwen3_vl_encoder(Loader& loader, const ModelFiles& files, std::size_t text_width) {
  return std::make_unique<Qwen3VlEncoder>(loader, files, text_width, /*has_deep_stack=*/false);
}

extern const Family kQwen3Vl = {
    .model_types = {"qwen3_vl"},
    .default_context_length = 128'000,
    .load_network = load_qwen3_vl,
    .load_preprocessor = load_qwen3_vl_preprocessor,
};

}  // namespace ommat
