#include "models/gemma4.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "kernels/linear.h"
#include "kernels/rotary.h"
#include "models/decoder_layers.h"
#include "models/gemma4_block.h"
#include "models/rotary_config.h"

namespace ommat {
namespace {

class Gemma4Text final : public Decoder {
 public:
  Gemma4Text(Loader& loader, const Config& config, bool tied);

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
  void embed_for_layers(Compute& compute, std::span<const BatchRow> rows, ConstMatrix x, Matrix inputs) const;
  static void rotate_and_store(const Block& block, const BatchRow& row, float* qkv, std::span<const float> angles,
                               const KvMemory& memory);
  [[nodiscard]] Context context_of(const BatchRow& row, Kind kind) const;
  void add_layer_input(Compute& compute, const Block& block, ConstMatrix inputs, Matrix x);

  std::size_t width_;
  std::size_t layers_with_kv_ = 0;  // the first so many
  std::size_t input_width_;         // of what each layer gets from a token directly; 0 in the larger models
  std::size_t pad_token_;
  std::array<std::vector<float>, 2> frequencies_;  // by kind
  Tensor layer_embeddings_;                        // stays mapped: it is half of the checkpoint
  Weights layer_projection_;
  RmsNorm layer_norm_;
  std::vector<Block> blocks_;
  TokenLayers ends_;

  Scratch x_, inputs_, qkv_, context_, narrow_, wide_, logits_;
  std::array<Scratch, 2> angles_;
  std::vector<Context> contexts_;
  std::vector<std::size_t> first_positions_;
};

Matrix Gemma4Text::forward(Compute& compute, std::span<const BatchRow> rows, const DecoderMemory& memory) {
  std::array angles = {row_angles(compute, rows, frequencies_[sliding], {}, angles_[sliding]),
                       row_angles(compute, rows, frequencies_[global], {}, angles_[global])};
  std::vector<BatchRow> rows_with_logits;
  Matrix x = ends_.embed(compute, rows, x_, std::sqrt(static_cast<float>(width_)));  // [tokens, width]
  Matrix inputs = inputs_.matrix(x.rows, blocks_.size() * input_width_);             // [tokens, layers x input width]
  if (input_width_ != 0) embed_for_layers(compute, rows, x, inputs);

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
      rotate_and_store(block, rows[r], qkv.row(r), {angles[block.kind].row(r), angles[block.kind].cols}, kv);
    });
    // The layers after this one add nothing to KV memory, so prefill skips them.
    if (layer + 1 == layers_with_kv_) {
      rows_with_logits = keep_rows_with_logits(rows, {&x, &qkv, &inputs, &angles[sliding], &angles[global]});
      rows = rows_with_logits;
    }

    contexts_.clear();
    first_positions_.clear();
    for (const BatchRow& row : rows) {
      const std::size_t length = row.context.size();
      contexts_.push_back(context_of(row, block.kind));
      first_positions_.push_back(block.kind == global ? 0 : length - std::min(shape_.window, length));
    }
    const Matrix context = context_.matrix(x.rows, block.out.inputs);  // [tokens, heads x head size]
    attend_pages(compute, qkv.col_range(0, context.cols), contexts_, kv, block.kv_layer, context, first_positions_);
    block.finish(compute, context, x, wide_, input_width_ == 0 ? block.scalar : 1);
    if (input_width_ != 0) add_layer_input(compute, block, inputs.col_range(layer * input_width_, input_width_), x);
  }
  return ends_.logits(compute, x, logits_);  // [tokens with logits, vocabulary]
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
  store_kv(memory, block.kv_layer, (block.kind == global ? row.context : row.window).back(), keys, values);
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
    std::transform(gated.row(r), gated.row(r) + input_width_, inputs.row(r), gated.row(r), std::multiplies());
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
  if (input_width_ != 0) {
    const std::size_t all = layers * input_width_;
    layer_embeddings_ = loader.checkpoint().require(prefix + "embed_tokens_per_layer.weight", {shape_.vocabulary, all});
    layer_projection_ = loader.linear(Role::head, {{prefix + "per_layer_model_projection", {all, width_}}});
    layer_norm_ = loader.rms_norm(prefix + "per_layer_projection_norm", input_width_, epsilon);
  }
  ends_ = TokenLayers::load(loader, prefix, shape_.vocabulary, loader.rms_norm(prefix + "norm", width_, epsilon), tied);
  if (config.has("final_logit_softcapping"))
    ends_.head.soft_cap = static_cast<float>(config.positive("final_logit_softcapping"));
}

Network load_gemma4(Loader& loader, const ModelFiles& files) {
  Network network;
  network.decoder =
      std::make_unique<Gemma4Text>(loader, files.text_config(), files.config.flag("tie_word_embeddings", true));
  network.encoder = load_gemma4_encoder(loader, files, network.decoder->shape().media_width);
  return network;
}

}  // namespace

extern const Family kGemma4 = {
    .model_types = {"gemma4"},
    .default_context_length = 131'072,
    .load_network = load_gemma4,
    .load_preprocessor = load_gemma4_preprocessor,
};

}  // namespace ommat
