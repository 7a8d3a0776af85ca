#include "models/decoder_layers.h"

#include <algorithm>

#include "kernels/linear.h"
#include "kernels/rotary.h"
#include "models/rotary_config.h"

namespace ommat {

TokenLayers TokenLayers::load(Loader& loader, const std::string& prefix, std::size_t vocabulary, RmsNorm final_norm,
                              bool tied) {
  const std::string table = prefix + "embed_tokens";
  const Shape shape = {vocabulary, final_norm.gain.size()};
  // As in transformers, a head that the checkpoint holds wins over a config that calls it tied.
  const std::string head = tied && !loader.checkpoint().has("lm_head.weight") ? table : "lm_head";
  return {loader.checkpoint().require(table + ".weight", shape), std::move(final_norm),
          loader.linear(Role::head, {{head, shape}})};
}

Matrix TokenLayers::embed(Compute& compute, std::span<const BatchRow> rows, Scratch& scratch, float scale) const {
  const Matrix x = scratch.matrix(rows.size(), embeddings.cols);
  compute.for_each_row(x.rows, [&](std::size_t r) {
    if (rows[r].embedding != nullptr) {
      std::copy_n(rows[r].embedding, x.cols, x.row(r));
    } else {
      embeddings.read_row(static_cast<std::size_t>(rows[r].token), x.row(r));
      for (float& value : std::span(x.row(r), x.cols)) value *= scale;
    }
  });
  return x;
}

Matrix TokenLayers::logits(Compute& compute, Matrix x, Scratch& scratch) const {
  const Matrix out = scratch.matrix(x.rows, head.outputs);
  rms_norm(compute, x, final_norm, x);
  linear(compute, x, head, out);
  return out;
}

SwiGluMlp SwiGluMlp::load(Loader& loader, const std::string& prefix, RmsNorm norm, std::size_t hidden_width,
                          bool has_bias) {
  const std::size_t width = norm.gain.size();
  const Loader::Layer gate{prefix + "gate_proj", {hidden_width, width}, has_bias};
  const Loader::Layer up{prefix + "up_proj", {hidden_width, width}, has_bias};
  return {std::move(norm), loader.linear(Role::decoder, {gate, up}, Join::swiglu),
          loader.linear(Role::decoder, {{prefix + "down_proj", {width, hidden_width}, has_bias}})};
}

void SwiGluMlp::add_to(Compute& compute, Matrix x, Scratch& narrow, Scratch& wide) const {
  const Matrix normed = narrow.matrix(x.rows, x.cols);
  const Matrix hidden = wide.matrix(x.rows, down.inputs);
  rms_norm(compute, x, norm, normed);
  linear(compute, normed, gate_up, hidden);  // [tokens, hidden width]
  linear(compute, hidden, down, x, Finish::add);
}

GridPairs grid_pairs_in(const Config& config, GridPairs usual) {
  const Config rope = rotary_settings(config);
  if (!rope.has("mrope_section")) return usual;
  const std::vector<double> pairs = rope.numbers("mrope_section");
  if (pairs.size() != 3 || std::ranges::min(pairs) < 1 || std::ranges::max(pairs) > Config::kMaxSize) {
    throw rope.wrong("mrope_section", "must be three counts");
  }
  return {static_cast<std::size_t>(pairs[1]), static_cast<std::size_t>(pairs[2])};
}

Matrix row_angles(Compute& compute, std::span<const BatchRow> rows, std::span<const float> frequencies, GridPairs pairs,
                  Scratch& scratch) {
  const Matrix angles = scratch.matrix(rows.size(), 2 * frequencies.size());
  compute.for_each_row(rows.size(), [&](std::size_t r) {
    const std::span<float> own(angles.row(r), angles.cols);
    if (pairs.rows + pairs.columns == 0) return rotary_angles(frequencies, rows[r].context.size() - 1, own);
    std::vector<std::size_t> positions(frequencies.size(), rows[r].position.time);
    for (std::size_t pair = 0; pair < positions.size(); ++pair) {
      if (pair % 3 == 1 && pair / 3 < pairs.rows) positions[pair] = rows[r].position.row;
      if (pair % 3 == 2 && pair / 3 < pairs.columns) positions[pair] = rows[r].position.column;
    }
    rotary_angles(frequencies, positions, own);
  });
  return angles;
}

std::vector<Context> contexts_of(std::span<const BatchRow> rows) {
  std::vector<Context> contexts(rows.size());
  std::ranges::transform(rows, contexts.begin(), &BatchRow::context);
  return contexts;
}

std::vector<BatchRow> keep_rows_with_logits(std::span<const BatchRow> rows, std::initializer_list<Matrix*> matrices) {
  std::vector<BatchRow> kept;
  for (std::size_t r = 0; r < rows.size(); ++r) {
    if (!rows[r].wants_logits) continue;
    if (kept.size() != r) {
      for (const Matrix* matrix : matrices) std::copy_n(matrix->row(r), matrix->cols, matrix->row(kept.size()));
    }
    kept.push_back(rows[r]);
  }
  for (Matrix* matrix : matrices) matrix->rows = kept.size();
  return kept;
}

}  // namespace ommat
