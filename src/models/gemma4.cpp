#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kernels/attention.h"
#include "kernels/linear.h"
#include "kernels/rotary.h"
#include "models/gemma4_tiles.h"
#include "models/pixels.h"
#include "models/rotary_config.h"

namespace ommat {
namespace {

// What a block of the language model and one of the encoder have in common.
struct GemmaBlock {
  RmsNorm attention_norm, query_norm, key_norm, value_norm, after_attention;
  Weights out;
  RmsNorm mlp_norm, after_mlp;
  Weights gate, up, down;

  void load_norms(Loader& loader, const std::string& at, std::size_t width, std::size_t head_size, double epsilon) {
    attention_norm = loader.rms_norm(at + "input_layernorm", width, epsilon);
    after_attention = loader.rms_norm(at + "post_attention_layernorm", width, epsilon);
    mlp_norm = loader.rms_norm(at + "pre_feedforward_layernorm", width, epsilon);
    after_mlp = loader.rms_norm(at + "post_feedforward_layernorm", width, epsilon);
    value_norm = {std::vector<float>(head_size, 1), static_cast<float>(epsilon)};
    query_norm = loader.rms_norm(at + "self_attn.q_norm", head_size, epsilon);
    // Gemma does not divide its scores by the root of the head's size, as the kernels do.
    for (float& gain : query_norm.gain) gain *= std::sqrt(static_cast<float>(head_size));
  }

  // x += RMS(Attention), then x = (x + RMS(GeGLU(RMS(x)))) x factor.
  void finish(Compute& compute, ConstMatrix context, Matrix x, Scratch& scratch, float factor = 1) const {
    const Matrix work = scratch.padded_matrix(x.rows, x.cols + gate.outputs);
    const Matrix y = work.col_range(0, x.cols);
    const Matrix hidden = work.col_range(x.cols, gate.outputs);
    linear(compute, context, out, y);
    add_rms_norm(compute, y, after_attention, x);
    rms_norm(compute, x, mlp_norm, y);
    linear(compute, y, gate, hidden, Finish::gelu_tanh);
    linear(compute, y, up, hidden, Finish::multiply);
    linear(compute, hidden, down, y);
    add_rms_norm(compute, y, after_mlp, x, factor);
  }
};

class Gemma4Text final : public Decoder {
 public:
  Gemma4Text(Loader& loader, const Config& config, bool tied);

  [[nodiscard]] const Shape& shape() const override { return shape_; }
  Matrix forward(Compute& compute, std::span<const BatchRow> rows, const DecoderMemory& memory) override;

 private:
  enum Kind { sliding, global };

  struct Block : GemmaBlock {
    Kind kind = sliding;
    bool shares_kv = false;    // with the last layer of its kind that has keys and values
    std::size_t kv_layer = 0;  // among those of its kind
    std::size_t kv_width = 0;
    Weights queries_keys;           // only queries, if it shares
    std::optional<Weights> values;  // if it has keys but not these, the keys double as values
    Weights input_gate, input_up;
    RmsNorm after_input;
    float scalar = 1;
  };

  void load_block(Loader& loader, const Config& config, Kind kind);
  void embed(std::span<const BatchRow> rows, Matrix x) const;
  void embed_for_layers(Compute& compute, std::span<const BatchRow> rows, ConstMatrix x, Matrix inputs) const;
  static void rotate_and_store(const Block& block, const BatchRow& row, float* qkv, std::span<const float> angles,
                               const KvMemory& memory);
  void keep_rows_with_logits(std::span<const BatchRow> rows, Matrix& x, Matrix& qkv);
  [[nodiscard]] Context context_of(const BatchRow& row, Kind kind) const;
  void add_layer_input(Compute& compute, const Block& block, ConstMatrix inputs, Matrix x);

  Shape shape_;
  std::size_t width_;
  std::size_t layers_with_kv_ = 0;  // the first so many
  std::size_t input_width_;         // of what each layer gets from a token directly; 0 in the larger models
  std::size_t pad_token_;
  std::array<std::vector<float>, 2> frequencies_;  // by kind
  Tensor embeddings_, layer_embeddings_;           // stay mapped: the second is half of the checkpoint
  Weights layer_projection_;
  RmsNorm layer_norm_;
  std::vector<Block> blocks_;
  RmsNorm final_norm_;
  Weights head_;

  Scratch x_, inputs_, qkv_, context_, narrow_, wide_, logits_;
  std::array<Scratch, 2> angles_;
  std::vector<std::size_t> kept_;  // which of the batch's rows each row of x is
  std::vector<Context> contexts_;
  std::vector<std::size_t> first_positions_;
};

Matrix Gemma4Text::forward(Compute& compute, std::span<const BatchRow> rows, const DecoderMemory& memory) {
  Matrix x = x_.matrix(rows.size(), width_);
  const Matrix inputs = inputs_.matrix(x.rows, blocks_.size() * input_width_);
  const std::array angles = {angles_[sliding].matrix(x.rows, 2 * frequencies_[sliding].size()),
                             angles_[global].matrix(x.rows, 2 * frequencies_[global].size())};
  kept_.resize(x.rows);
  std::iota(kept_.begin(), kept_.end(), 0);
  compute.for_each_row(x.rows, [&](std::size_t r) {
    for (const Kind kind : {sliding, global}) {
      rotary_angles(frequencies_[kind], rows[r].context.size() - 1, {angles[kind].row(r), angles[kind].cols});
    }
  });
  embed(rows, x);                                                     // [tokens, width]
  if (input_width_ != 0) embed_for_layers(compute, rows, x, inputs);  // [tokens, layers x input width]

  for (std::size_t layer = 0; layer < blocks_.size(); ++layer) {
    const Block& block = blocks_[layer];
    const KvMemory& kv = block.kind == global ? memory.pages : memory.window;
    const Matrix normed = narrow_.matrix(x.rows, width_);
    // [tokens, (heads + 2 x KV heads) x head size]
    Matrix qkv = qkv_.matrix(x.rows, block.out.inputs + 2 * block.kv_width);
    rms_norm(compute, x, block.attention_norm, normed);
    linear(compute, normed, block.queries_keys, qkv.col_range(0, block.queries_keys.outputs));
    if (block.values)
      linear(compute, normed, *block.values, qkv.col_range(block.queries_keys.outputs, block.values->outputs));
    compute.for_each_row(x.rows, [&](std::size_t r) {
      const Matrix& own_angles = angles[block.kind];
      rotate_and_store(block, rows[kept_[r]], qkv.row(r), {own_angles.row(kept_[r]), own_angles.cols}, kv);
    });
    // The layers after this one add nothing to KV memory, so prefill skips them.
    if (layer + 1 == layers_with_kv_) keep_rows_with_logits(rows, x, qkv);

    contexts_.clear();
    first_positions_.clear();
    for (const std::size_t r : kept_) {
      const std::size_t length = rows[r].context.size();
      contexts_.push_back(context_of(rows[r], block.kind));
      first_positions_.push_back(block.kind == global ? 0 : length - std::min(shape_.window, length));
    }
    const Matrix context = context_.matrix(x.rows, block.out.inputs);  // [tokens, heads x head size]
    attend_pages(compute, qkv.col_range(0, context.cols), contexts_, kv, block.kv_layer, context, first_positions_);
    block.finish(compute, context, x, wide_, input_width_ == 0 ? block.scalar : 1);
    if (input_width_ != 0) add_layer_input(compute, block, inputs.col_range(layer * input_width_, input_width_), x);
  }

  const Matrix logits = logits_.matrix(x.rows, shape_.vocabulary);
  rms_norm(compute, x, final_norm_, x);
  linear(compute, x, head_, logits);  // [tokens with logits, vocabulary]
  return logits;
}

void Gemma4Text::embed(std::span<const BatchRow> rows, Matrix x) const {
  for (std::size_t r = 0; r < rows.size(); ++r) {
    if (rows[r].embedding != nullptr) {
      std::copy_n(rows[r].embedding, width_, x.row(r));
      continue;
    }
    embeddings_.read_row(static_cast<std::size_t>(rows[r].token), x.row(r));
    for (float& value : std::span(x.row(r), width_)) value *= std::sqrt(static_cast<float>(width_));
  }
}

// For each layer, a token's own row of a table, mixed with a projection of its embedding.
void Gemma4Text::embed_for_layers(Compute& compute, std::span<const BatchRow> rows, ConstMatrix x,
                                  Matrix inputs) const {
  linear(compute, x, layer_projection_, inputs);
  const float table_scale = std::sqrt(static_cast<float>(input_width_));
  compute.for_each(rows.size(), [&](std::size_t r, Scratch& scratch) {
    const std::span<float> row(inputs.row(r), inputs.cols);
    for (float& value : row) value /= std::sqrt(static_cast<float>(width_));
    rms_norm_heads(row, layer_norm_);
    auto* own = scratch.get<float>(row.size());
    layer_embeddings_.read_row(rows[r].embedding != nullptr ? pad_token_ : static_cast<std::size_t>(rows[r].token),
                               own);
    for (std::size_t i = 0; i < row.size(); ++i)
      row[i] = (row[i] + own[i] * table_scale) / std::numbers::sqrt2_v<float>;
  });
}

void Gemma4Text::rotate_and_store(const Block& block, const BatchRow& row, float* qkv, std::span<const float> angles,
                                  const KvMemory& memory) {
  const std::span<float> queries(qkv, block.out.inputs);
  rms_norm_heads(queries, block.query_norm);
  rotate_heads(queries, angles);
  if (block.shares_kv || (block.kind == global ? row.is_cached : row.is_window_cached)) return;

  const std::span<float> keys(qkv + queries.size(), block.kv_width);
  const std::span<float> values(keys.data() + keys.size(), keys.size());
  if (!block.values) std::ranges::copy(keys, values.begin());
  rms_norm_heads(keys, block.key_norm);
  rotate_heads(keys, angles);
  rms_norm_heads(values, block.value_norm);
  store_kv(memory, block.kv_layer, (block.kind == global ? row.context : row.window).back(), keys.data(),
           values.data());
}

void Gemma4Text::keep_rows_with_logits(std::span<const BatchRow> rows, Matrix& x, Matrix& qkv) {
  std::erase_if(kept_, [&](std::size_t r) { return !rows[r].wants_logits; });
  for (Matrix* matrix : {&x, &qkv}) {
    for (std::size_t r = 0; r < kept_.size(); ++r) {
      if (kept_[r] != r) std::copy_n(matrix->row(kept_[r]), matrix->cols, matrix->row(r));
    }
    matrix->rows = kept_.size();
  }
}

// Only sliding layers look ahead within a picture.
Context Gemma4Text::context_of(const BatchRow& row, Kind kind) const {
  if (kind == global) return row.context;
  const Context window = row.window.last(std::min(shape_.window, row.window.size()));
  return {window.data(), window.size() + row.ahead};
}

// x = (x + RMS(Up(GELU(Gate(x)) x input))) x scalar
void Gemma4Text::add_layer_input(Compute& compute, const Block& block, ConstMatrix inputs, Matrix x) {
  const Matrix gated = wide_.matrix(x.rows, input_width_);
  const Matrix y = narrow_.matrix(x.rows, width_);
  linear(compute, x, block.input_gate, gated, Finish::gelu_tanh);
  for (std::size_t r = 0; r < x.rows; ++r) {
    std::transform(gated.row(r), gated.row(r) + input_width_, inputs.row(kept_[r]), gated.row(r), std::multiplies());
  }
  linear(compute, gated, block.input_up, y);
  add_rms_norm(compute, y, block.after_input, x, block.scalar);
}

// Checkpoints give the heads of global layers by two keys of their own, or layer by layer.
KvLayer gemma_heads_of(const Config& config, std::size_t layer, bool is_global) {
  const KvLayer usual{.heads = config.size("num_key_value_heads", 4), .head_size = config.size("head_dim", 256)};
  const Config by_layer = config.section("per_layer_config");
  for (const std::string& key : by_layer.keys()) {
    if (key != fmt::format("{:0{}}", layer, key.size())) continue;
    const Config own = by_layer.section(key);
    return {own.size("num_key_value_heads", usual.heads), own.size("head_dim", usual.head_size)};
  }
  if (!is_global || config.has("per_layer_config")) return usual;
  const bool has_own_count = config.flag("attention_k_eq_v", false);
  return {has_own_count ? config.size("num_global_key_value_heads", usual.heads) : usual.heads,
          config.size("global_head_dim", 512)};
}

void Gemma4Text::load_block(Loader& loader, const Config& config, Kind kind) {
  const std::size_t layer = blocks_.size();
  const std::string at = fmt::format("model.language_model.layers.{}.", layer);
  const KvLayer kv = gemma_heads_of(config, layer, kind == global);
  const std::size_t heads = config.size("num_attention_heads", 8);
  if (heads % kv.heads != 0) throw config.wrong("num_key_value_heads", "must divide num_attention_heads");
  if (frequencies_[kind].empty()) {
    const Config rope =
        config.section("rope_parameters").section(kind == global ? "full_attention" : "sliding_attention");
    frequencies_[kind] = rotary_frequencies_in(rope, kv.head_size, rope.positive("rope_theta"));
  }
  if (2 * frequencies_[kind].size() != kv.head_size)
    throw config.wrong("head_dim", "must be even, and one for each kind of layer");
  const double epsilon = config.positive("rms_norm_eps", 1e-6);
  const bool has_bias = config.flag("attention_bias", false);
  const Loader::Layer queries{at + "self_attn.q_proj", {heads * kv.head_size, width_}, has_bias};
  const Loader::Layer keys{at + "self_attn.k_proj", {kv.width(), width_}, has_bias};
  const Loader::Layer values{at + "self_attn.v_proj", {kv.width(), width_}, has_bias};

  Block block;
  block.kind = kind;
  block.load_norms(loader, at, width_, kv.head_size, epsilon);
  std::size_t hidden = config.size("intermediate_size", 9216);
  std::vector<KvLayer>& kv_layers = (kind == global ? shape_.kv : shape_.sliding_kv).layers;
  block.shares_kv = layer >= layers_with_kv_;
  if (!block.shares_kv) {
    kv_layers.push_back(kv);
    block.key_norm = loader.rms_norm(at + "self_attn.k_norm", kv.head_size, epsilon);
    const bool keys_are_values = kind == global && config.flag("attention_k_eq_v", false);
    block.queries_keys = loader.linear(Role::decoder, {queries, keys});
    if (!keys_are_values) block.values = loader.linear(Role::head, {values});
  } else {
    if (kv_layers.empty()) throw config.wrong("num_kv_shared_layers", "a layer of each kind must come before them");
    block.queries_keys = loader.linear(Role::decoder, {queries});
    if (config.flag("use_double_wide_mlp", false)) hidden *= 2;
  }
  block.kv_layer = kv_layers.size() - 1;
  block.kv_width = kv_layers.back().width();
  block.out = loader.linear(Role::decoder, {{at + "self_attn.o_proj", {width_, heads * kv.head_size}, has_bias}});
  block.gate = loader.linear(Role::decoder, {{at + "mlp.gate_proj", {hidden, width_}}});
  block.up = loader.linear(Role::decoder, {{at + "mlp.up_proj", {hidden, width_}}});
  block.down = loader.linear(Role::decoder, {{at + "mlp.down_proj", {width_, hidden}}});
  block.scalar = loader.floats(at + "layer_scalar", {1}).front();
  if (input_width_ != 0) {
    block.input_gate = loader.linear(Role::head, {{at + "per_layer_input_gate", {input_width_, width_}}});
    block.input_up = loader.linear(Role::head, {{at + "per_layer_projection", {width_, input_width_}}});
    block.after_input = loader.rms_norm(at + "post_per_layer_input_norm", width_, epsilon);
  }
  blocks_.push_back(std::move(block));
}

Gemma4Text::Gemma4Text(Loader& loader, const Config& config, bool tied)
    : width_(config.size("hidden_size", 2304)),
      input_width_(config.count("hidden_size_per_layer_input", 256)),
      pad_token_(config.count("pad_token_id", 0)) {
  config.require("hidden_activation", "gelu_pytorch_tanh");
  config.require("use_bidirectional_attention", "vision");
  if (config.flag("enable_moe_block", false))
    throw config.wrong("enable_moe_block", "ommat runs only dense models; choose one of those");
  shape_ = {.media_width = width_,
            .vocabulary = config.size("vocab_size", 262'144),
            .kv = {.precision = loader.precision()},
            .longest_whole_tile = config.has("use_bidirectional_attention") ? std::size_t{kGemma4Budgets.back()} : 0,
            .sliding_kv = {.precision = loader.precision()},
            .window = config.size("sliding_window", 512)};
  if (pad_token_ >= shape_.vocabulary) throw config.wrong("pad_token_id", "must be below vocab_size");
  const std::size_t layers = config.size("num_hidden_layers", 30);
  const std::size_t shared = config.count("num_kv_shared_layers", 0);
  if (shared >= layers) throw config.wrong("num_kv_shared_layers", "must be below num_hidden_layers");
  layers_with_kv_ = layers - shared;
  const std::vector<std::string> types = config.texts("layer_types");
  if (!types.empty() && types.size() != layers) throw config.wrong("layer_types", "must name each layer's");
  for (std::size_t layer = 0; layer < layers; ++layer) {
    const bool is_global = types.empty() ? layer % 6 == 5 : types[layer] == "full_attention";
    load_block(loader, config, is_global || layer + 1 == layers ? global : sliding);
  }

  const std::string prefix = "model.language_model.";
  const double epsilon = config.positive("rms_norm_eps", 1e-6);
  embeddings_ = loader.checkpoint().require(prefix + "embed_tokens.weight", {shape_.vocabulary, width_});
  if (input_width_ != 0) {
    const std::size_t all = layers * input_width_;
    layer_embeddings_ = loader.checkpoint().require(prefix + "embed_tokens_per_layer.weight", {shape_.vocabulary, all});
    layer_projection_ = loader.linear(Role::head, {{prefix + "per_layer_model_projection", {all, width_}}});
    layer_norm_ = loader.rms_norm(prefix + "per_layer_projection_norm", input_width_, epsilon);
  }
  final_norm_ = loader.rms_norm(prefix + "norm", width_, epsilon);
  head_ = loader.head(prefix + "embed_tokens", {shape_.vocabulary, width_}, tied);
  if (config.has("final_logit_softcapping"))
    head_.soft_cap = static_cast<float>(config.positive("final_logit_softcapping"));
}

// One picture or frame to its tokens.
class Gemma4Encoder final : public Encoder {
 public:
  Gemma4Encoder(Loader& loader, const ModelFiles& files, std::size_t text_width);

  [[nodiscard]] EncoderPass encode(Compute& compute, const Frames& tile) override;

 private:
  // Each of the three has its own bounds, so they cannot be multiplied as one.
  struct Block : GemmaBlock {
    Weights queries, keys, values;
  };

  void embed_patches(Compute& compute, const Image& picture, std::size_t first, Matrix x);
  void project(Compute& compute, const Block& block, ConstMatrix x, std::size_t first, std::size_t columns,
               ConstMatrix angles, Matrix qkv, Scratch& scratch) const;
  ConstMatrix pool(Compute& compute, ConstMatrix x, std::size_t columns);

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

  Scratch narrow_, wide_;
};

// x is [patches, width] throughout, and qkv [patches, 3 x heads x head size]. The result is [patches / pool², text
// width].
EncoderPass Gemma4Encoder::encode(Compute& compute, const Frames& tile) {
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
  for (const Slice slice : slices) embed_patches(compute, tile.front(), slice.first, slice.of(x));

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
  co_return pool(compute, x, columns);
}

// A patch's values are in (y, x, channel) order, from -1 to 1.
void Gemma4Encoder::embed_patches(Compute& compute, const Image& picture, std::size_t first, Matrix x) {
  const Matrix patches = wide_.matrix(x.rows, patch_embedding_.inputs);
  const Matrix by_row = narrow_.matrix(x.rows, width_);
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
ConstMatrix Gemma4Encoder::pool(Compute& compute, ConstMatrix x, std::size_t columns) {
  const std::size_t side = patch_.pool;
  const Matrix pooled = wide_.matrix(x.rows / (side * side), width_);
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
  const Matrix tokens = narrow_.matrix(pooled.rows, projection_.outputs);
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

Network load_gemma4(Loader& loader, const ModelFiles& files) {
  Network network;
  network.decoder = std::make_unique<Gemma4Text>(loader, files.config.section("text_config"),
                                                 files.config.flag("tie_word_embeddings", true));
  network.encoder = std::make_unique<Gemma4Encoder>(loader, files, network.decoder->shape().media_width);
  return network;
}

}  // namespace

extern const Family kGemma4 = {
    .model_types = {"gemma4"},
    .context_length =
        [](const Config& config) { return config.section("text_config").size("max_position_embeddings", 131'072); },
    .load_network = load_gemma4,
    .load_preprocessor = load_gemma4_preprocessor,
};

}  // namespace ommat
