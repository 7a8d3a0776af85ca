#include "models/siglip.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <numeric>

#include "kernels/attention.h"
#include "models/encoder_pass.h"
#include "models/siglip_tower.h"

namespace ommat {
namespace {

// Takes sequences of `length` rows each through the layers, in place. They share the matrix products.
void run_layers(Compute& compute, const SiglipLayers& layers, std::size_t length, Scores scores, Scratch& scratch,
                Matrix x) {
  const Matrix qkv = scratch.padded_matrix(x.rows, 3 * x.cols);
  const Matrix context = qkv.col_range(0, x.cols);  // takes the queries' place
  for (const VisionBlock& block : layers.blocks) {
    block.project(compute, x, qkv);
    for (std::size_t first = 0; first < x.rows; first += length) {
      attend_all(compute, qkv.row_range(first, length), layers.heads, layers.precision,
                 context.row_range(first, length), 0, layers.heads, scores);
    }
    block.finish(compute, context, x);
  }
}

Tensor rows_of(Tensor tensor, std::size_t first, std::size_t count) {
  return {tensor.type, tensor.data + first * tensor.cols * size_of(tensor.type), count, tensor.cols};
}

// Pools a picture's tokens into one: a learnt query attends to them, and an MLP follows.
class AttentionPooling {
 public:
  AttentionPooling(Loader& loader, const std::string& prefix, const SiglipLayers& layers);

  // `tokens` is [pictures x patches, width], and `pooled` is [pictures, width].
  void pool(Compute& compute, ConstMatrix tokens, Matrix pooled);

 private:
  void fold_query_into_keys(Loader& loader, const std::string& prefix, const Tensor& weights, const Tensor& biases);
  void mix_values(ConstMatrix scores, ConstMatrix values, float* mixed) const;

  std::size_t heads_;
  Weights scores_;  // from a token to its score in each head
  Weights values_;
  VisionBlock block_;  // without queries, keys and values
  Scratch scratch_, context_;
};

AttentionPooling::AttentionPooling(Loader& loader, const std::string& prefix, const SiglipLayers& layers)
    : heads_(layers.heads) {
  const std::size_t width = layers.width;
  const Tensor weights = loader.checkpoint().require(prefix + "attention.in_proj_weight", {3 * width, width});
  Tensor biases = loader.checkpoint().require(prefix + "attention.in_proj_bias", {3 * width});
  biases = {biases.type, biases.data, 3, width};
  fold_query_into_keys(loader, prefix, weights, biases);
  values_ = loader.pack(Role::bridge, {rows_of(weights, 2 * width, width), rows_of(biases, 2, 1)});
  block_ = {.out = loader.linear(Role::bridge, {{prefix + "attention.out_proj", {width, width}, true}}),
            .mlp_norm = loader.layer_norm(prefix + "layernorm", width, layers.epsilon),
            .up = loader.linear(Role::bridge, {{prefix + "mlp.fc1", {layers.hidden_width, width}, true}}),
            .down = loader.linear(Role::bridge, {{prefix + "mlp.fc2", {width, layers.hidden_width}, true}})};
}

// The query is the same for every picture, so q . (K x) is (q K) . x. The keys' bias cancels in the softmax.
void AttentionPooling::fold_query_into_keys(Loader& loader, const std::string& prefix, const Tensor& weights,
                                            const Tensor& biases) {
  const std::size_t width = weights.cols;
  const std::size_t head_size = width / heads_;
  const std::vector<float> probe = loader.floats(prefix + "probe", {1, 1, width});
  const std::vector<float> query_bias = rows_of(biases, 0, 1).to_floats();
  std::vector<float> row(width);
  std::vector<float> folded(heads_ * width);
  for (std::size_t channel = 0; channel < width; ++channel) {
    weights.read_row(channel, row.data());
    const double query = std::inner_product(row.begin(), row.end(), probe.begin(), double{query_bias[channel]});
    const auto factor = static_cast<float>(query / std::sqrt(static_cast<double>(head_size)));
    weights.read_row(width + channel, row.data());
    for (std::size_t i = 0; i < width; ++i) folded[channel / head_size * width + i] += factor * row[i];
  }
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(folded.data());
  scores_ = loader.pack(Role::bridge, {Tensor{NumberType::f32, bytes, heads_, width}});
}

void AttentionPooling::mix_values(ConstMatrix scores, ConstMatrix values, float* mixed) const {
  const std::size_t head_size = values.cols / heads_;
  std::fill_n(mixed, values.cols, 0.0F);
  for (std::size_t head = 0; head < heads_; ++head) {
    float* sums = mixed + head * head_size;
    float peak = scores.row(0)[head];
    for (std::size_t token = 1; token < scores.rows; ++token) peak = std::max(peak, scores.row(token)[head]);
    float total = 0;
    for (std::size_t token = 0; token < scores.rows; ++token) {
      const float weight = std::exp(scores.row(token)[head] - peak);
      const float* value = values.row(token) + head * head_size;
      for (std::size_t i = 0; i < head_size; ++i) sums[i] += weight * value[i];
      total += weight;
    }
    for (std::size_t i = 0; i < head_size; ++i) sums[i] /= total;
  }
}

void AttentionPooling::pool(Compute& compute, ConstMatrix tokens, Matrix pooled) {
  const std::size_t patches = tokens.rows / pooled.rows;
  const Matrix both = scratch_.padded_matrix(tokens.rows, tokens.cols + heads_);
  const Matrix values = both.col_range(0, tokens.cols);
  const Matrix scores = both.col_range(tokens.cols, heads_);
  linear(compute, tokens, values_, values);
  linear(compute, tokens, scores_, scores);
  const Matrix context = context_.matrix(pooled.rows, pooled.cols);
  compute.for_each(pooled.rows, [&](std::size_t picture, Scratch&) {
    const std::size_t first = picture * patches;
    mix_values(scores.row_range(first, patches), values.row_range(first, patches), context.row(picture));
    std::fill_n(pooled.row(picture), pooled.cols, 0.0F);  // the attention has no residual
  });
  block_.finish(compute, context, pooled);
}

PatchEmbedding::Geometry patch_geometry(const Config& vision) {
  const std::size_t side = vision.size("image_size", 224);
  const std::size_t patch = vision.size("patch_size", 16);
  if (patch > side) throw vision.wrong("patch_size", "must be no larger than image_size");
  return {patch, side / patch};
}

Siglip::Shape siglip_shape(const Config& config, const Config& settings) {
  constexpr std::size_t kLargestSide = 4096;
  const Config vision = config.section("vision_config");
  const Config text = config.section("text_config");
  const std::size_t side = vision.size("image_size", 224);
  if (side > kLargestSide) throw vision.wrong("image_size", fmt::format("must be at most {}", kLargestSide));
  for (const char* key : {"width", "height"}) {
    const Config size = settings.section("size");
    if (size.size(key, 224) != side) throw size.wrong(key, fmt::format("must be config.json's image_size, {}", side));
  }
  if (!vision.flag("vision_use_head", true)) throw vision.wrong("vision_use_head", "an embedding needs that head");
  const std::size_t grid = patch_geometry(vision).grid;
  return {.dimension = vision.size("hidden_size", 768),
          .picture = {static_cast<int>(side), static_cast<int>(side)},
          .filter = resampling_filter(settings, Filter::bicubic),
          .patches = grid * grid,
          .text_tokens = text.size("max_position_embeddings", 64),
          .vocabulary = text.size("vocab_size", 32'000)};
}

}  // namespace

// On smooth pictures, nine tenths of int8's error came from the first attention's output, so that keeps 16 bits.
class Siglip::VisionTower {
 public:
  VisionTower(const Siglip& model, const std::stop_token& stop)
      : loader_(model.folder_, model.precision_, WeightBits::eight, model.compute_, stop),
        layers_(loader_, model.config_.section("vision_config"), "vision_model.", {.first_out_role = Role::bridge}),
        patches_(loader_, "vision_model.", patch_geometry(model.config_.section("vision_config")), layers_.width,
                 pixel_levels(image_settings(model.folder_))),
        pooling_(loader_, "vision_model.head.", layers_) {}

  ConstMatrix embed(Compute& compute, std::span<const Image* const> pictures, std::size_t patches) {
    const Matrix x = tokens_.padded_matrix(pictures.size() * patches, layers_.width);
    while (teams_.size() < pictures.size()) teams_.push_back(&workspaces_.emplace_back(compute.kernels()).compute);
    compute.for_each_team(std::span(teams_).first(pictures.size()), [&](std::size_t i) {
      EncoderWorkspace& work = workspaces_[i];
      patches_.embed(work.compute, *pictures[i], work.wide, x.row_range(i * patches, patches));
      run_layers(work.compute, layers_, patches, Scores::usual, work.wide, x.row_range(i * patches, patches));
    });
    const Matrix normed = wide_.padded_matrix(x.rows, x.cols);
    layer_norm(compute, x, layers_.final_norm, normed);
    const Matrix pooled = x.row_range(0, pictures.size());
    pooling_.pool(compute, normed, pooled);
    return pooled;
  }

 private:
  Loader loader_;
  SiglipLayers layers_;
  PatchEmbedding patches_;
  AttentionPooling pooling_;
  std::deque<EncoderWorkspace> workspaces_;  // one for each picture of a batch
  std::vector<Compute*> teams_;
  Scratch tokens_, wide_;
};

// Texts are few beside pictures, and one is compared with them all, so this tower keeps 16 bits in `fast`.
class Siglip::TextTower {
 public:
  TextTower(const Siglip& model, const std::stop_token& stop)
      : loader_(model.folder_, model.precision_, WeightBits::eight, model.compute_, stop),
        layers_(loader_, model.config_.section("text_config"), "text_model.",
                {.final_norm = "final_layer_norm", .role = Role::bridge}),
        length_(model.shape_.text_tokens),
        embeddings_(loader_.checkpoint().require("text_model.embeddings.token_embedding.weight",
                                                 {model.shape_.vocabulary, layers_.width})),
        positions_(loader_.floats("text_model.embeddings.position_embedding.weight", {length_, layers_.width})),
        head_(loader_.linear(Role::bridge, {{"text_model.head", {model.shape_.dimension, layers_.width}, true}})) {}

  ConstMatrix embed(Compute& compute, std::span<const std::vector<TokenId>* const> texts) {
    const Matrix x = tokens_.padded_matrix(texts.size() * length_, layers_.width);
    for (std::size_t row = 0; row < x.rows; ++row) {
      embeddings_.read_row(static_cast<std::size_t>(texts[row / length_]->at(row % length_)), x.row(row));
      std::transform(x.row(row), x.row(row) + x.cols, &positions_[row % length_ * x.cols], x.row(row), std::plus());
    }
    run_layers(compute, layers_, length_, Scores::large, wide_, x);
    const ConstMatrix last_tokens{x.row(length_ - 1), texts.size(), x.cols, length_ * x.stride};
    const Matrix normed = wide_.matrix(texts.size(), x.cols);
    layer_norm(compute, last_tokens, layers_.final_norm, normed);
    const Matrix projected = tokens_.matrix(texts.size(), head_.outputs);
    linear(compute, normed, head_, projected);
    return projected;
  }

 private:
  Loader loader_;
  SiglipLayers layers_;
  std::size_t length_;
  Tensor embeddings_;  // stays mapped: a text touches few of its rows
  std::vector<float> positions_;
  Weights head_;
  Scratch tokens_, wide_;
};

bool Siglip::runs(const Config& config) { return config.text("model_type") == "siglip"; }

Config Siglip::read_config(const std::filesystem::path& folder) {
  Config config = read_model_config(folder);
  if (runs(config)) return config;
  throw config.wrong("model_type", "embeddings need a model of type siglip: SigLIP, or SigLIP 2 of a fixed size");
}

Siglip::Siglip(std::filesystem::path folder, Precision precision, Compute& compute)
    : folder_(std::move(folder)),
      config_(read_config(folder_)),
      precision_(precision),
      compute_(compute),
      shape_(siglip_shape(config_, image_settings(folder_))) {
  const Loader loader(folder_, precision_, WeightBits::eight, compute_, {});
  logit_scale_ = {std::exp(loader.floats("logit_scale", {1}).front()), loader.floats("logit_bias", {1}).front()};
}

Siglip::~Siglip() = default;

void Siglip::load_vision_tower(const std::stop_token& stop) {
  if (!vision_) vision_ = std::make_unique<VisionTower>(*this, stop);
}

void Siglip::load_text_tower(const std::stop_token& stop) {
  if (!text_) text_ = std::make_unique<TextTower>(*this, stop);
}

ConstMatrix Siglip::embed(std::span<const Image* const> pictures) {
  load_vision_tower({});
  return vision_->embed(compute_, pictures, shape_.patches);
}

ConstMatrix Siglip::embed(std::span<const std::vector<TokenId>* const> texts) {
  load_text_tower({});
  return text_->embed(compute_, texts);
}

}  // namespace ommat
