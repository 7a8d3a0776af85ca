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

  [[nodiscard]] const Shape& shape() const override { return shape_; }
  Matrix forward(Compute& compute, std::span<const BatchRow> rows, const DecoderMemory& memory) override;

 private:
  struct Block {
    RmsNorm attention_norm;
    Weights queries_keys;
    Weights values;  // few, and the most hurt by quantising
    Weights out;
    RmsNorm mlp_norm;
    Weights gate_up;
    Weights down;
    RmsNorm query_norm;
    RmsNorm key_norm;
  };

  struct Activations {
    Matrix x, normed, qkv, context, hidden;
  };

  void add_deep_media(std::span<const BatchRow> rows, Matrix x, std::size_t layer) const;
  void rotate_and_store(const BatchRow& row, float* qkv, std::span<const float> angles, const KvMemory& memory,
                        std::size_t layer) const;

  LlamaVariant variant_;
  Shape shape_;
  std::size_t width_ = 0;
  std::size_t head_size_ = 0;
  std::size_t query_width_ = 0;
  std::size_t kv_width_ = 0;
  std::size_t hidden_width_ = 0;
  std::vector<float> frequencies_;
  Tensor embeddings_;  // stays mapped: a prompt touches few of its rows
  std::vector<Block> blocks_;
  RmsNorm final_norm_;
  Weights head_;

  Scratch x_, normed_, qkv_, context_, hidden_, angles_, logits_;
  std::vector<Context> contexts_;
};

Matrix Llama::forward(Compute& compute, std::span<const BatchRow> rows, const DecoderMemory& memory) {
  const std::size_t n = rows.size();
  Activations a{x_.matrix(n, width_), normed_.matrix(n, width_), qkv_.matrix(n, query_width_ + 2 * kv_width_),
                context_.matrix(n, query_width_), hidden_.matrix(n, hidden_width_)};
  const Matrix angles = angles_.matrix(n, head_size_);
  contexts_.clear();
  for (const BatchRow& row : rows) contexts_.push_back(row.context);
  set_row_angles(compute, rows, frequencies_, variant_.grid_pairs, angles);
  embed_rows(compute, rows, embeddings_, a.x);  // [tokens, width]

  for (std::size_t layer = 0; layer < blocks_.size(); ++layer) {
    const Block& block = blocks_[layer];
    rms_norm(compute, a.x, block.attention_norm, a.normed);
    linear(compute, a.normed, block.queries_keys, a.qkv.col_range(0, query_width_ + kv_width_));
    linear(compute, a.normed, block.values, a.qkv.col_range(query_width_ + kv_width_, kv_width_));
    // qkv is [tokens, (heads + 2 x KV heads) x head size].
    compute.for_each_row(n, [&](std::size_t r) {
      rotate_and_store(rows[r], a.qkv.row(r), {angles.row(r), angles.cols}, memory.pages, layer);
    });
    if (layer + 1 == blocks_.size()) {  // the rest needed only their KV
      keep_rows_with_logits(rows, {&a.x, &a.qkv}, contexts_);
      a.normed.rows = a.context.rows = a.hidden.rows = a.x.rows;
    }
    attend_pages(compute, a.qkv.col_range(0, query_width_), contexts_, memory.pages, layer,
                 a.context);                                  // [tokens, query width]
    linear(compute, a.context, block.out, a.x, Finish::add);  // x += Attention(RMS(x))

    rms_norm(compute, a.x, block.mlp_norm, a.normed);
    linear(compute, a.normed, block.gate_up, a.hidden);       // [tokens, hidden width]
    linear(compute, a.hidden, block.down, a.x, Finish::add);  // x += SwiGLU(RMS(x))
    if (layer < variant_.deep_layers) add_deep_media(rows, a.x, layer);
  }

  const Matrix logits = logits_.matrix(a.x.rows, shape_.vocabulary);
  rms_norm(compute, a.x, final_norm_, a.normed);
  linear(compute, a.normed, head_, logits);  // [tokens with logits, vocabulary]
  return logits;
}

void Llama::add_deep_media(std::span<const BatchRow> rows, Matrix x, std::size_t layer) const {
  for (std::size_t r = 0; r < rows.size(); ++r) {
    if (rows[r].embedding == nullptr) continue;
    std::transform(x.row(r), x.row(r) + width_, rows[r].embedding + (layer + 1) * width_, x.row(r), std::plus());
  }
}

void Llama::rotate_and_store(const BatchRow& row, float* qkv, std::span<const float> angles, const KvMemory& memory,
                             std::size_t layer) const {
  if (variant_.norms_heads) {
    rms_norm_heads({qkv, query_width_}, blocks_[layer].query_norm);
    rms_norm_heads({qkv + query_width_, kv_width_}, blocks_[layer].key_norm);
  }
  rotate_heads({qkv, query_width_ + kv_width_}, angles);
  if (!row.is_cached) store_kv(memory, layer, row.context.back(), qkv + query_width_, qkv + query_width_ + kv_width_);
}

Llama::Llama(Loader& loader, const Config& config, const LlamaVariant& variant) : variant_(variant) {
  config.require("hidden_act", "silu");
  const std::string& prefix = variant.prefix;
  const std::size_t width = width_ = config.size("hidden_size", 4096);
  const std::size_t heads = config.size("num_attention_heads", 32);
  const std::size_t layers = config.size("num_hidden_layers", 32);
  head_size_ = config.size("head_dim", width / heads);
  const KvLayer kv{.heads = config.size("num_key_value_heads", heads), .head_size = head_size_};
  if (heads % kv.heads != 0) throw config.wrong("num_key_value_heads", "must divide num_attention_heads");
  if (head_size_ % 2 != 0) throw config.wrong("head_dim", "must be even");
  if (layers <= variant.deep_layers) throw config.wrong("num_hidden_layers", "must be more than the encoder feeds");
  shape_ = {.media_width = width * (1 + variant.deep_layers),
            .vocabulary = config.size("vocab_size", 32000),
            .kv = {.precision = loader.precision()}};
  query_width_ = heads * head_size_;
  kv_width_ = kv.width();
  hidden_width_ = config.size("intermediate_size", 11008);
  frequencies_ = rotary_frequencies(config, head_size_, variant.rope_theta);
  const double epsilon = config.positive("rms_norm_eps", 1e-6);
  const bool attention_bias = config.flag("attention_bias", false);
  const bool mlp_bias = config.flag("mlp_bias", false);

  embeddings_ = loader.checkpoint().require(prefix + "embed_tokens.weight", {shape_.vocabulary, width});
  for (std::size_t layer = 0; layer < layers; ++layer) {
    const std::string at = fmt::format("{}layers.{}.", prefix, layer);
    blocks_.push_back({
        .attention_norm = loader.rms_norm(at + "input_layernorm", width, epsilon),
        .queries_keys = loader.linear(Role::decoder, {{at + "self_attn.q_proj", {query_width_, width}, attention_bias},
                                                      {at + "self_attn.k_proj", {kv_width_, width}, attention_bias}}),
        .values = loader.linear(Role::head, {{at + "self_attn.v_proj", {kv_width_, width}, attention_bias}}),
        .out = loader.linear(Role::decoder, {{at + "self_attn.o_proj", {width, query_width_}, attention_bias}}),
        .mlp_norm = loader.rms_norm(at + "post_attention_layernorm", width, epsilon),
        .gate_up = loader.linear(Role::decoder,
                                 {{at + "mlp.gate_proj", {hidden_width_, width}, mlp_bias},
                                  {at + "mlp.up_proj", {hidden_width_, width}, mlp_bias}},
                                 Join::swiglu),
        .down = loader.linear(Role::decoder, {{at + "mlp.down_proj", {width, hidden_width_}, mlp_bias}}),
    });
    shape_.kv.layers.push_back(kv);
    if (!variant.norms_heads) continue;
    blocks_.back().query_norm = loader.rms_norm(at + "self_attn.q_norm", head_size_, epsilon);
    blocks_.back().key_norm = loader.rms_norm(at + "self_attn.k_norm", head_size_, epsilon);
  }
  final_norm_ = loader.rms_norm(prefix + "norm", width, epsilon);
  head_ = loader.head(prefix + "embed_tokens", {shape_.vocabulary, width}, variant.tied);
}

}  // namespace

std::unique_ptr<Decoder> load_llama(Loader& loader, const Config& config, const LlamaVariant& variant) {
  return std::make_unique<Llama>(loader, config, variant);
}

std::size_t llama_context_length(const Config& config) { return config.size("max_position_embeddings", 2048); }

extern const Family kLlama = {
    .model_types = {"llama"},
    .context_length = llama_context_length,
    .load_network =
        [](Loader& loader, const ModelFiles& files) {
          return Network{
              .decoder = load_llama(loader, files.config, {"model.", files.config.flag("tie_word_embeddings", false)})};
        },
};

}  // namespace ommat
