#include "models/llama.h"

#include <algorithm>

#include "kernels/linear.h"
#include "kernels/norm.h"
#include "kernels/rotary.h"
#include "models/rotary_config.h"

namespace ommat {
namespace {

class Llama final : public Decoder {
 public:
  Llama(Loader& loader, const Config& config, const LlamaVariant& variant);

  Matrix forward(Compute& compute, std::span<const BatchRow> rows, const DecoderMemory& memory) override;

 private:
  struct Block {
    RmsNorm attention_norm;
    Weights queries_keys;
    Weights values;  // few, and the most hurt by quantising
    Weights out;
    SwiGluMlp mlp;
    RmsNorm query_norm;
    RmsNorm key_norm;
  };

  static void add_deep_media(std::span<const BatchRow> rows, Matrix x, std::size_t layer);
  void rotate_and_store(const BatchRow& row, float* qkv, std::span<const float> angles, const KvMemory& memory,
                        std::size_t layer) const;

  LlamaVariant variant_;
  std::size_t query_width_ = 0;
  std::size_t kv_width_ = 0;
  std::vector<float> frequencies_;
  std::vector<Block> blocks_;
  TokenLayers ends_;

  Scratch x_, normed_, qkv_, context_, hidden_, angles_, logits_;
};

Matrix Llama::forward(Compute& compute, std::span<const BatchRow> rows, const DecoderMemory& memory) {
  const Matrix angles = row_angles(compute, rows, frequencies_, variant_.grid_pairs, angles_);
  std::vector<Context> contexts = contexts_of(rows);
  Matrix x = ends_.embed(compute, rows, x_);  // [tokens, width]

  for (std::size_t layer = 0; layer < blocks_.size(); ++layer) {
    const Block& block = blocks_[layer];
    const Matrix normed = normed_.matrix(x.rows, x.cols);
    Matrix qkv = qkv_.matrix(x.rows, query_width_ + 2 * kv_width_);  // [tokens, (heads + 2 x KV heads) x head size]
    rms_norm(compute, x, block.attention_norm, normed);
    linear(compute, normed, block.queries_keys, qkv.col_range(0, query_width_ + kv_width_));
    linear(compute, normed, block.values, qkv.col_range(query_width_ + kv_width_, kv_width_));
    compute.for_each_row(x.rows, [&](std::size_t r) {
      rotate_and_store(rows[r], qkv.row(r), {angles.row(r), angles.cols}, memory.pages, layer);
    });
    if (layer + 1 == blocks_.size()) contexts = contexts_of(keep_rows_with_logits(rows, {&x, &qkv}));

    const Matrix context = context_.matrix(x.rows, query_width_);  // [tokens, heads x head size]
    attend_pages(compute, qkv.col_range(0, query_width_), contexts, memory.pages, layer, context);
    linear(compute, context, block.out, x, Finish::add);  // x += Attention(RMS(x))
    block.mlp.add_to(compute, x, normed_, hidden_);       // x += SwiGLU(RMS(x))
    if (layer < variant_.deep_layers) add_deep_media(rows, x, layer);
  }
  return ends_.logits(compute, x, logits_);  // [tokens with logits, vocabulary]
}

void Llama::add_deep_media(std::span<const BatchRow> rows, Matrix x, std::size_t layer) {
  for (std::size_t r = 0; r < rows.size(); ++r) {
    if (rows[r].embedding == nullptr) continue;
    std::transform(x.row(r), x.row(r) + x.cols, rows[r].embedding + (layer + 1) * x.cols, x.row(r), std::plus());
  }
}

void Llama::rotate_and_store(const BatchRow& row, float* qkv, std::span<const float> angles, const KvMemory& memory,
                             std::size_t layer) const {
  const std::span<float> keys(qkv + query_width_, kv_width_);
  if (variant_.norms_heads) {
    rms_norm_heads({qkv, query_width_}, blocks_[layer].query_norm);
    rms_norm_heads(keys, blocks_[layer].key_norm);
  }
  rotate_heads({qkv, query_width_ + kv_width_}, angles);
  if (!row.is_cached) store_kv(memory, layer, row.context.back(), keys, {keys.data() + kv_width_, kv_width_});
}

Llama::Llama(Loader& loader, const Config& config, const LlamaVariant& variant) : variant_(variant) {
  config.require("hidden_act", "silu");
  const std::string& prefix = variant.prefix;
  const std::size_t width = config.size("hidden_size", 4096);
  const std::size_t heads = config.size("num_attention_heads", 32);
  const std::size_t layers = config.size("num_hidden_layers", 32);
  const std::size_t head_size = config.size("head_dim", width / heads);
  const KvLayer kv{.heads = config.size("num_key_value_heads", heads), .head_size = head_size};
  if (heads % kv.heads != 0) throw config.wrong("num_key_value_heads", "must divide num_attention_heads");
  if (head_size % 2 != 0) throw config.wrong("head_dim", "must be even");
  if (layers <= variant.deep_layers) throw config.wrong("num_hidden_layers", "must be more than the encoder feeds");
  shape_ = {.media_width = width * (1 + variant.deep_layers),
            .vocabulary = config.size("vocab_size", 32000),
            .kv = {.precision = loader.precision()}};
  query_width_ = heads * head_size;
  kv_width_ = kv.width();
  const std::size_t hidden = config.size("intermediate_size", 11008);
  frequencies_ = rotary_frequencies(config, head_size, variant.rope_theta);
  const double epsilon = config.positive("rms_norm_eps", 1e-6);
  const bool attention_bias = config.flag("attention_bias", false);
  const bool mlp_bias = config.flag("mlp_bias", false);

  for (std::size_t layer = 0; layer < layers; ++layer) {
    const std::string at = fmt::format("{}layers.{}.", prefix, layer);
    blocks_.push_back({
        .attention_norm = loader.rms_norm(at + "input_layernorm", width, epsilon),
        .queries_keys = loader.linear(Role::decoder, {{at + "self_attn.q_proj", {query_width_, width}, attention_bias},
                                                      {at + "self_attn.k_proj", {kv_width_, width}, attention_bias}}),
        .values = loader.linear(Role::head, {{at + "self_attn.v_proj", {kv_width_, width}, attention_bias}}),
        .out = loader.linear(Role::decoder, {{at + "self_attn.o_proj", {width, query_width_}, attention_bias}}),
        .mlp = SwiGluMlp::load(loader, at + "mlp.", loader.rms_norm(at + "post_attention_layernorm", width, epsilon),
                               hidden, mlp_bias),
    });
    shape_.kv.layers.push_back(kv);
    if (!variant.norms_heads) continue;
    blocks_.back().query_norm = loader.rms_norm(at + "self_attn.q_norm", head_size, epsilon);
    blocks_.back().key_norm = loader.rms_norm(at + "self_attn.k_norm", head_size, epsilon);
  }
  ends_ = TokenLayers::load(loader, prefix, shape_.vocabulary, loader.rms_norm(prefix + "norm", width, epsilon),
                            variant.tied);
}

}  // namespace

std::unique_ptr<Decoder> load_llama(Loader& loader, const Config& config, const LlamaVariant& variant) {
  return std::make_unique<Llama>(loader, config, variant);
}

extern const Family kLlama = {
    .model_types = {"llama"},
    .default_context_length = 2048,
    .load_network =
        [](Loader& loader, const ModelFiles& files) {
          return Network{
              .decoder = load_llama(loader, files.config, {"model.", files.config.flag("tie_word_embeddings", false)})};
        },
};

}  // namespace ommat
