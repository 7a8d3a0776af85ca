#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/attention.h"
#include "kernels/rotary.h"
#include "models/gemma4.h"
#include "models/gemma4_block.h"
#include "models/pixels.h"
#include "models/rotary_config.h"

namespace ommat {
namespace {

// One picture or frame to its tokens.
class Gemma4Encoder final : public Encoder {
 public:
  Gemma4Encoder(Loader& loader, const ModelFiles& files, std::size_t text_width);

  [[nodiscard]] EncoderPass encode(EncoderWorkspace& work, const Frames& tile) const override;

 private:
  // Each of the three has its own bounds, so they cannot be multiplied as one.
  struct Block : GemmaBlock {
    Weights queries, keys, values;
  };

  void embed_patches(EncoderWorkspace& work, const Image& picture, std::size_t first, Matrix x) const;
  void project(Compute& compute, const Block& block, ConstMatrix x, std::size_t first, std::size_t columns,
               ConstMatrix angles, Matrix qkv, Scratch& scratch) const;
  ConstMatrix pool(EncoderWorkspace& work, ConstMatrix x, std::size_t columns) const;

  Gemma4Patch patch_;
  PixelLevels levels_;
  Precision precision_;
  std::size_t width_ = 0;
  std::size_t heads_ = 0;
  std::size_t head_size_ = 0;
  std::vector<float> frequencies_;
  Weights patch_embedding_;
  Tensor position_table_;  // stays mapped: the rows for each x, then those for each y
  std::vector<Block> blocks_;
  std::vector<float> pooled_bias_, pooled_scale_;
  RmsNorm pooled_norm_;
  Weights projection_;
};

// x is [patches, width] throughout, and qkv [patches, 3 x heads x head size]. The result is [patches / pool², text
// width].
EncoderPass Gemma4Encoder::encode(EncoderWorkspace& work, const Frames& tile) const {
  Compute& compute = work.compute;
  const std::size_t columns = tile.front().size.width / patch_.side;
  const std::size_t rows = tile.front().size.height / patch_.side;
  if (std::max(rows, columns) > position_table_.rows / 2) {
    throw bad_input("a picture is {} patches long, but the model has positions for {}; crop it",
                    std::max(rows, columns), position_table_.rows / 2);
  }
  Scratch x_memory, qkv_memory, angles_memory;
  const Matrix x = x_memory.matrix(rows * columns, width_);
  const Matrix qkv = qkv_memory.padded_matrix(x.rows, 3 * heads_ * head_size_);
  const Matrix context = qkv.col_range(0, heads_ * head_size_);  // each query is read before its result replaces it
  const Matrix angles = angles_memory.matrix(std::max(rows, columns), head_size_ / 2);
  const std::vector<Slice> slices = slices_of(x.rows);
  for (std::size_t i = 0; i < angles.rows; ++i) rotary_angles(frequencies_, i, {angles.row(i), angles.cols});
  for (const Slice slice : slices) embed_patches(work, tile.front(), slice.first, slice.of(x));

  for (const Block& block : blocks_) {
    for (const Slice slice : slices) {
      compute.for_each_block(slice.count, [&](Compute& pool, std::size_t first, std::size_t count, Scratch& scratch) {
        const Slice own{slice.first + first, count};
        project(pool, block, own.of(x), own.first, columns, angles, own.of(qkv), scratch);
      });
      co_await kEndOfSlice;
    }
    for (std::size_t head = 0; head < heads_; head += slice_heads(x.rows)) {
      // Gemma does not divide its scores by the root of the head size.
      attend_all(compute, qkv, heads_, precision_, context, head, slice_heads(x.rows), Scores::large);
      co_await kEndOfSlice;
    }
    for (const Slice slice : slices) {
      compute.for_each_block(slice.count, [&](Compute& pool, std::size_t first, std::size_t count, Scratch& scratch) {
        const Slice own{slice.first + first, count};
        block.finish(pool, own.of(context), own.of(x), scratch);
      });
      co_await kEndOfSlice;
    }
  }
  co_return pool(work, x, columns);
}

// A patch's values are in (y, x, channel) order, from -1 to 1.
void Gemma4Encoder::embed_patches(EncoderWorkspace& work, const Image& picture, std::size_t first, Matrix x) const {
  Compute& compute = work.compute;
  const Matrix patches = work.wide.matrix(x.rows, patch_embedding_.inputs);
  const Matrix by_row = work.narrow.matrix(x.rows, width_);
  const std::size_t columns = picture.size.width / patch_.side;
  const std::size_t row_bytes = patch_.side * Image::kChannels;
  compute.for_each_row(x.rows, [&](std::size_t index) {
    const std::size_t row = (first + index) / columns;
    const std::size_t column = (first + index) % columns;
    float* to = patches.row(index);
    for (std::size_t y = 0; y < patch_.side; ++y) {
      const std::uint8_t* from = picture.row(row * patch_.side + y) + column * row_bytes;
      for (std::size_t i = 0; i < row_bytes; ++i) *to++ = 2 * (levels_[i % Image::kChannels][from[i]] - 0.5F);
    }
    position_table_.read_row(column, x.row(index));
    position_table_.read_row(position_table_.rows / 2 + row, by_row.row(index));
    std::transform(x.row(index), x.row(index) + width_, by_row.row(index), x.row(index), std::plus());
  });
  linear(compute, patches, patch_embedding_, x, Finish::add);
}

// The first half of each head is rotated by the patch's column, and the second by its row.
void Gemma4Encoder::project(Compute& compute, const Block& block, ConstMatrix x, std::size_t first, std::size_t columns,
                            ConstMatrix angles, Matrix qkv, Scratch& scratch) const {
  const std::size_t all_heads = heads_ * head_size_;
  const Matrix normed = scratch.matrix(x.rows, width_);
  rms_norm(compute, x, block.attention_norm, normed);
  linear(compute, normed, block.queries, qkv.col_range(0, all_heads));
  linear(compute, normed, block.keys, qkv.col_range(all_heads, all_heads));
  linear(compute, normed, block.values, qkv.col_range(2 * all_heads, all_heads));
  compute.for_each_row(x.rows, [&](std::size_t r) {
    rms_norm_heads({qkv.row(r), all_heads}, block.query_norm);
    rms_norm_heads({qkv.row(r) + all_heads, all_heads}, block.key_norm);
    rms_norm_heads({qkv.row(r) + 2 * all_heads, all_heads}, block.value_norm);
    const std::array place = {(first + r) % columns, (first + r) / columns};
    for (std::size_t half = 0; half < 4 * heads_; ++half) {
      rotate_heads({qkv.row(r) + half * angles.cols, angles.cols}, {angles.row(place[half % 2]), angles.cols});
    }
  });
}

// Each square of patches is averaged into a token.
ConstMatrix Gemma4Encoder::pool(EncoderWorkspace& work, ConstMatrix x, std::size_t columns) const {
  Compute& compute = work.compute;
  const std::size_t side = patch_.pool;
  const Matrix pooled = work.wide.matrix(x.rows / (side * side), width_);
  const float factor = std::sqrt(static_cast<float>(width_)) / static_cast<float>(side * side);
  compute.for_each_row(pooled.rows, [&](std::size_t token) {
    const std::size_t corner = token / (columns / side) * side * columns + token % (columns / side) * side;
    float* sum = pooled.row(token);
    std::fill_n(sum, width_, 0.0F);
    for (std::size_t i = 0; i < side * side; ++i) {
      std::transform(sum, sum + width_, x.row(corner + i / side * columns + i % side), sum, std::plus());
    }
    for (std::size_t i = 0; i < width_; ++i) sum[i] = (sum[i] * factor - pooled_bias_[i]) * pooled_scale_[i];
  });
  const Matrix tokens = work.narrow.matrix(pooled.rows, projection_.outputs);
  rms_norm(compute, pooled, pooled_norm_, pooled);
  linear(compute, pooled, projection_, tokens);
  return tokens;
}

Gemma4Encoder::Gemma4Encoder(Loader& loader, const ModelFiles& files, std::size_t text_width)
    : patch_(files.config),
      levels_(pixel_levels(image_settings(files.folder), /*normalises_by_default=*/false)),
      precision_(loader.precision()) {
  const Config config = files.config.section("vision_config");
  config.require("hidden_activation", "gelu_pytorch_tanh");
  width_ = config.size("hidden_size", 768);
  heads_ = config.size("num_attention_heads", 12);
  head_size_ = config.size("head_dim", 64);
  if (head_size_ % 4 != 0) throw config.wrong("head_dim", "must be a multiple of 4");
  frequencies_ = rotary_frequencies(config, head_size_ / 2, 100);
  const std::size_t hidden = config.size("intermediate_size", 3072);
  const std::size_t positions = config.size("position_embedding_size", 10'240);
  const double epsilon = config.positive("rms_norm_eps", 1e-6);

  const std::string prefix = "model.vision_tower.";
  patch_embedding_ = loader.linear(
      Role::bridge, {{prefix + "patch_embedder.input_proj", {width_, Image::kChannels * patch_.side * patch_.side}}});
  const Tensor table =
      loader.checkpoint().require(prefix + "patch_embedder.position_embedding_table", {2, positions, width_});
  position_table_ = {table.type, table.data, 2 * positions, width_};
  for (std::size_t layer = 0; layer < config.size("num_hidden_layers", 16); ++layer) {
    const std::string at = fmt::format("{}encoder.layers.{}.", prefix, layer);
    const auto clamped = [&](const char* name, const Shape& shape, Role role = Role::sensitive_encoder) {
      Weights weights = loader.linear(role, {{at + name + ".linear", shape}});
      if (!config.flag("use_clipped_linears", false)) return weights;
      const auto bound = [&](const char* which) { return loader.floats(at + name + which, {}).front(); };
      weights.input_bounds = {bound(".input_min"), bound(".input_max")};
      weights.output_bounds = {bound(".output_min"), bound(".output_max")};
      return weights;
    };
    Block& block = blocks_.emplace_back();
    block.load_norms(loader, at, width_, head_size_, epsilon);
    block.key_norm = loader.rms_norm(at + "self_attn.k_norm", head_size_, epsilon);
    // Scores are not divided by the root of the head size, so they magnify the error of 8-bit queries and keys.
    block.queries = clamped("self_attn.q_proj", {heads_ * head_size_, width_}, Role::bridge);
    block.keys = clamped("self_attn.k_proj", {heads_ * head_size_, width_}, Role::bridge);
    block.values = clamped("self_attn.v_proj", {heads_ * head_size_, width_});
    block.out = clamped("self_attn.o_proj", {width_, heads_ * head_size_});
    block.gate = clamped("mlp.gate_proj", {hidden, width_});
    block.up = clamped("mlp.up_proj", {hidden, width_});
    block.down = clamped("mlp.down_proj", {width_, hidden});
  }
  const bool standardises = config.flag("standardize", false);
  pooled_bias_ = standardises ? loader.floats(prefix + "std_bias", {width_}) : std::vector<float>(width_, 0);
  pooled_scale_ = standardises ? loader.floats(prefix + "std_scale", {width_}) : std::vector<float>(width_, 1);
  pooled_norm_ = {std::vector<float>(width_, 1), static_cast<float>(epsilon)};
  projection_ = loader.linear(Role::bridge, {{"model.embed_vision.embedding_projection", {text_width, width_}}});
}

}  // namespace

std::unique_ptr<Encoder> load_gemma4_encoder(Loader& loader, const ModelFiles& files, std::size_t text_width) {
  return std::make_unique<Gemma4Encoder>(loader, files, text_width);
}

}  // namespace ommat
