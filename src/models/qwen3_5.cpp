#include <algorithm>
#include <cmath>
#include <utility>
#include <variant>

#include "kernels/delta_net.h"
#include "kernels/linear.h"
#include "kernels/rotary.h"
#include "models/decoder_layers.h"
#include "models/qwen3_vl.h"
#include "models/rotary_config.h"

namespace ommat {
namespace {

// Most layers mix tokens with Gated DeltaNet, whose state has a fixed size. The others have gated attention.
class Qwen35Text final : public Decoder {
 public:
  Qwen35Text(Loader& loader, const Config& config, bool tied);

  Matrix forward(Compute& compute, std::span<const BatchRow> rows, const DecoderMemory& memory) override;

 private:
  struct Attention {
    Weights queries_keys;  // each head's query is followed by its gate
    Weights values;        // few, and the most hurt by quantising
    RmsNorm query_norm;
    RmsNorm key_norm;
    std::size_t kv_layer = 0;
  };

  struct Recurrence {
    Weights qkv_gates;
    Weights state_gates;  // their error compounds from token to token
    DeltaNet net;
    std::size_t state_offset = 0;
  };

  struct Block {
    RmsNorm mixer_norm;
    std::variant<Attention, Recurrence> mixer;
    Weights out;
    SwiGluMlp mlp;
  };

  // One call of forward().
  struct Pass {
    Compute& compute;
    std::span<const BatchRow> rows;
    const DecoderMemory& memory;
    Matrix angles;
    Matrix x;  // after the last layer's keys and state, only the rows with logits
  };

  // Both return [tokens, inputs of the block's `out`].
  Matrix mix(Pass& pass, const Attention& attention, ConstMatrix normed, bool is_last);
  Matrix mix(Pass& pass, const Recurrence& recurrence, ConstMatrix normed, bool is_last);
  void norm_and_rotate(std::span<float> heads, const RmsNorm& norm, std::span<const float> angles) const;

  [[nodiscard]] RmsNorm load_norm(const Loader& loader, const std::string& name, std::size_t width) const;
  Attention load_attention(Loader& loader, const std::string& at, bool has_bias);
  Recurrence load_recurrence(Loader& loader, const Config& config, const std::string& at);
  void load_block(Loader& loader, const Config& config, bool is_recurrent);

  std::size_t width_;
  std::size_t heads_;
  KvLayer kv_;
  double epsilon_;
  GridPairs grid_pairs_;
  std::vector<float> frequencies_;  // only the first channels of a head are rotated
  std::vector<Block> blocks_;
  TokenLayers ends_;

  Scratch x_, angles_, normed_, wide_, queries_, mixed_, logits_;
  std::vector<StateUpdate> states_;
};

Matrix Qwen35Text::forward(Compute& compute, std::span<const BatchRow> rows, const DecoderMemory& memory) {
  Pass pass{compute, rows, memory, row_angles(compute, rows, frequencies_, grid_pairs_, angles_),
            ends_.embed(compute, rows, x_)};
  const Matrix& x = pass.x;  // [tokens, width]

  for (const Block& block : blocks_) {
    const Matrix normed = normed_.matrix(x.rows, width_);
    rms_norm(compute, x, block.mixer_norm, normed);
    const Matrix mixed =
        std::visit([&](const auto& mixer) { return mix(pass, mixer, normed, &block == &blocks_.back()); }, block.mixer);
    linear(compute, mixed, block.out, x, Finish::add);  // x += Mixer(RMS(x))
    block.mlp.add_to(compute, x, normed_, wide_);       // x += SwiGLU(RMS(x))
  }
  return ends_.logits(compute, x, logits_);  // [tokens with logits, vocabulary]
}

Matrix Qwen35Text::mix(Pass& pass, const Attention& attention, ConstMatrix normed, bool is_last) {
  const std::size_t size = kv_.head_size;
  const std::size_t keys_at = 2 * heads_ * size;
  const std::size_t values_at = keys_at + kv_.width();
  Matrix projected = wide_.matrix(normed.rows, values_at + kv_.width());
  Matrix queries = queries_.matrix(normed.rows, heads_ * size);
  linear(pass.compute, normed, attention.queries_keys, projected.col_range(0, values_at));
  linear(pass.compute, normed, attention.values, projected.col_range(values_at, kv_.width()));
  pass.compute.for_each_row(normed.rows, [&](std::size_t r) {
    float* row = projected.row(r);
    const std::span<const float> angles(pass.angles.row(r), pass.angles.cols);
    for (std::size_t head = 0; head < heads_; ++head)
      std::copy_n(row + 2 * head * size, size, queries.row(r) + head * size);
    norm_and_rotate({queries.row(r), queries.cols}, attention.query_norm, angles);
    if (pass.rows[r].is_cached) return;
    const std::span<float> keys(row + keys_at, kv_.width());
    norm_and_rotate(keys, attention.key_norm, angles);
    store_kv(pass.memory.pages, attention.kv_layer, pass.rows[r].context.back(), keys, {row + values_at, keys.size()});
  });
  const std::vector<Context> contexts =
      is_last ? contexts_of(keep_rows_with_logits(pass.rows, {&pass.x, &projected, &queries})) : contexts_of(pass.rows);

  const Matrix mixed = mixed_.matrix(queries.rows, queries.cols);
  attend_pages(pass.compute, queries, contexts, pass.memory.pages, attention.kv_layer, mixed);
  pass.compute.for_each_row(mixed.rows, [&](std::size_t r) {
    for (std::size_t head = 0; head < heads_; ++head) {
      const float* gates = projected.row(r) + (2 * head + 1) * size;
      for (std::size_t i = 0; i < size; ++i) mixed.row(r)[head * size + i] /= 1 + std::exp(-gates[i]);
    }
  });
  return mixed;
}

Matrix Qwen35Text::mix(Pass& pass, const Recurrence& recurrence, ConstMatrix normed, bool is_last) {
  const DeltaNet& net = recurrence.net;
  const std::size_t gates_at = recurrence.qkv_gates.outputs;
  const Matrix projected = wide_.padded_matrix(normed.rows, gates_at + recurrence.state_gates.outputs);
  const DeltaNetInputs inputs{.qkv = projected.col_range(0, net.channels()),
                              .output_gates = projected.col_range(net.channels(), net.value_width()),
                              .state_gates = projected.col_range(gates_at, recurrence.state_gates.outputs)};
  linear(pass.compute, normed, recurrence.qkv_gates, projected.col_range(0, gates_at));
  linear(pass.compute, normed, recurrence.state_gates, inputs.state_gates);
  states_.clear();
  for (const BatchRow& row : pass.rows) {
    states_.push_back({.before = pass.memory.state(row.state_before) + recurrence.state_offset,
                       .after = pass.memory.state(row.state_after) + recurrence.state_offset});
  }
  Matrix mixed = mixed_.padded_matrix(normed.rows, net.value_width());
  gated_delta_net(pass.compute, net, inputs, states_, mixed);
  if (is_last) keep_rows_with_logits(pass.rows, {&pass.x, &mixed});
  return mixed;
}

void Qwen35Text::norm_and_rotate(std::span<float> heads, const RmsNorm& norm, std::span<const float> angles) const {
  rms_norm_heads(heads, norm);
  for (std::size_t at = 0; at < heads.size(); at += kv_.head_size)
    rotate_heads(heads.subspan(at, angles.size()), angles);
}

// The checkpoint holds each gain less one.
RmsNorm Qwen35Text::load_norm(const Loader& loader, const std::string& name, std::size_t width) const {
  RmsNorm norm = loader.rms_norm(name, width, epsilon_);
  for (float& gain : norm.gain) gain += 1;
  return norm;
}

Qwen35Text::Attention Qwen35Text::load_attention(Loader& loader, const std::string& at, bool has_bias) {
  shape_.kv.layers.push_back(kv_);
  return {.queries_keys = loader.linear(Role::decoder, {{at + "q_proj", {2 * heads_ * kv_.head_size, width_}, has_bias},
                                                        {at + "k_proj", {kv_.width(), width_}, has_bias}}),
          .values = loader.linear(Role::head, {{at + "v_proj", {kv_.width(), width_}, has_bias}}),
          .query_norm = load_norm(loader, at + "q_norm", kv_.head_size),
          .key_norm = load_norm(loader, at + "k_norm", kv_.head_size),
          .kv_layer = shape_.kv.layers.size() - 1};
}

Qwen35Text::Recurrence Qwen35Text::load_recurrence(Loader& loader, const Config& config, const std::string& at) {
  DeltaNet net{.key_heads = config.size("linear_num_key_heads", 16),
               .value_heads = config.size("linear_num_value_heads", 32),
               .key_size = config.size("linear_key_head_dim", 128),
               .value_size = config.size("linear_value_head_dim", 128),
               .taps = config.size("linear_conv_kernel_dim", 4)};
  if (net.value_heads % net.key_heads != 0)
    throw config.wrong("linear_num_key_heads", "must divide linear_num_value_heads");
  const std::vector<float> by_channel = loader.floats(at + "conv1d.weight", {net.channels(), 1, net.taps});
  net.convolution.resize(by_channel.size());
  for (std::size_t i = 0; i < by_channel.size(); ++i)
    net.convolution[i % net.taps * net.channels() + i / net.taps] = by_channel[i];
  net.decay_rates = loader.floats(at + "A_log", {net.value_heads});
  for (float& rate : net.decay_rates) rate = std::exp(rate);
  net.decay_biases = loader.floats(at + "dt_bias", {net.value_heads});
  net.norm = loader.rms_norm(at + "norm", net.value_size, epsilon_);  // this one holds the gains themselves
  const std::size_t offset = std::exchange(shape_.state_size, shape_.state_size + net.state_size());
  return {.qkv_gates = loader.linear(Role::decoder, {{at + "in_proj_qkv", {net.channels(), width_}},
                                                     {at + "in_proj_z", {net.value_width(), width_}}}),
          .state_gates = loader.linear(Role::bridge, {{at + "in_proj_b", {net.value_heads, width_}},
                                                      {at + "in_proj_a", {net.value_heads, width_}}}),
          .net = std::move(net),
          .state_offset = offset};
}

void Qwen35Text::load_block(Loader& loader, const Config& config, bool is_recurrent) {
  const std::string at = fmt::format("model.language_model.layers.{}.", blocks_.size());
  const std::size_t hidden = config.size("intermediate_size", 12'288);
  Block& block = blocks_.emplace_back(Block{.mixer = Attention{}});
  block.mixer_norm = load_norm(loader, at + "input_layernorm", width_);
  if (is_recurrent) {
    block.mixer = load_recurrence(loader, config, at + "linear_attn.");
    const std::size_t mixed = std::get<Recurrence>(block.mixer).net.value_width();
    block.out = loader.linear(Role::decoder, {{at + "linear_attn.out_proj", {width_, mixed}}});
  } else {
    const bool has_bias = config.flag("attention_bias", false);
    block.mixer = load_attention(loader, at + "self_attn.", has_bias);
    block.out = loader.linear(Role::decoder, {{at + "self_attn.o_proj", {width_, heads_ * kv_.head_size}, has_bias}});
  }
  block.mlp = SwiGluMlp::load(loader, at + "mlp.", load_norm(loader, at + "post_attention_layernorm", width_), hidden);
}

std::vector<bool> recurrent_layers_in(const Config& config) {
  const std::size_t layers = config.size("num_hidden_layers", 32);
  const std::size_t interval = config.size("full_attention_interval", 4);
  const std::vector<std::string> types = config.texts("layer_types");
  if (!types.empty() && types.size() != layers) throw config.wrong("layer_types", "must name each layer's");
  std::vector<bool> recurrent;
  for (std::size_t layer = 0; layer < layers; ++layer) {
    recurrent.push_back(types.empty() ? (layer + 1) % interval != 0 : types[layer] == "linear_attention");
    if (!types.empty() && !recurrent.back() && types[layer] != "full_attention")
      throw config.wrong("layer_types", R"(each must be "linear_attention" or "full_attention")");
  }
  if (std::ranges::count(recurrent, false) == 0) throw config.wrong("layer_types", "a layer must have full attention");
  return recurrent;
}

Qwen35Text::Qwen35Text(Loader& loader, const Config& config, bool tied)
    : width_(config.size("hidden_size", 4096)),
      heads_(config.size("num_attention_heads", 16)),
      kv_{.heads = config.size("num_key_value_heads", 4), .head_size = config.size("head_dim", 256)},
      epsilon_(config.positive("rms_norm_eps", 1e-6)),
      grid_pairs_(grid_pairs_in(config, {.rows = 11, .columns = 10})) {
  config.require("hidden_act", "silu");
  if (heads_ % kv_.heads != 0) throw config.wrong("num_key_value_heads", "must divide num_attention_heads");
  const char* share_key = "partial_rotary_factor";
  const Config with_share = rotary_settings(config).has(share_key) ? rotary_settings(config) : config;
  const double rotated = std::floor(static_cast<double>(kv_.head_size) * with_share.positive(share_key, 0.25));
  if (rotated < 2 || rotated > static_cast<double>(kv_.head_size) || std::fmod(rotated, 2) != 0)
    throw with_share.wrong(share_key, "must give an even number of a head's channels");
  frequencies_ = rotary_frequencies(config, static_cast<std::size_t>(rotated), /*theta=*/10'000.0);
  shape_ = {
      .media_width = width_, .vocabulary = config.size("vocab_size", 248'320), .kv = {.precision = loader.precision()}};

  const std::string prefix = "model.language_model.";
  for (const bool is_recurrent : recurrent_layers_in(config)) load_block(loader, config, is_recurrent);
  ends_ = TokenLayers::load(loader, prefix, shape_.vocabulary, load_norm(loader, prefix + "norm", width_), tied);
}

Network load_qwen3_5(Loader& loader, const ModelFiles& files) {
  const Config text = files.text_config();
  Network network;
  network.decoder = std::make_unique<Qwen35Text>(
      loader, text, files.config.flag("tie_word_embeddings", text.flag("tie_word_embeddings", false)));
  network.encoder = load_plain_qwen3_vl_encoder(loader, files, network.decoder->shape().media_width);
  return network;
}

}  // namespace

extern const Family kQwen35 = {
    .model_types = {"qwen3_5"},
    .default_context_length = 32'768,
    .load_network = load_qwen3_5,
    .load_preprocessor = load_qwen3_vl_preprocessor,
};

}  // namespace ommat
