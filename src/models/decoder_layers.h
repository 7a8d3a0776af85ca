#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "models/config.h"
#include "models/model.h"

// The layers and steps that the families' decoders share.
namespace ommat {

// A decoder's two ends: tokens go in through the embeddings, and logits come out of the head.
struct TokenLayers {
  Tensor embeddings;  // stays mapped: a prompt touches few of its rows
  RmsNorm final_norm;
  Weights head;

  // `prefix` comes before "embed_tokens" in the tensors' names. If `tied`, the embeddings double as the head.
  static TokenLayers load(Loader& loader, const std::string& prefix, std::size_t vocabulary, RmsNorm final_norm,
                          bool tied);

  // [tokens, width]: a media token's own embedding, or else the table's times `scale`.
  Matrix embed(Compute& compute, std::span<const BatchRow> rows, Scratch& scratch, float scale = 1) const;
  // [rows of x, vocabulary]. It changes x.
  Matrix logits(Compute& compute, Matrix x, Scratch& scratch) const;
};

struct SwiGluMlp {
  RmsNorm norm;
  Weights gate_up;
  Weights down;

  static SwiGluMlp load(Loader& loader, const std::string& prefix, RmsNorm norm, std::size_t hidden_width,
                        bool has_bias = false);

  // x += SwiGLU(RMS(x))
  void add_to(Compute& compute, Matrix x, Scratch& narrow, Scratch& wide) const;
};

// Interleaved M-RoPE. Of a head's pairs of channels, the second of every three is rotated by the token's row and the
// third by its column, up to these counts. The rest are rotated by its time.
struct GridPairs {
  std::size_t rows = 0;
  std::size_t columns = 0;
};

// From a text model's mrope_section, or `usual` if it has none.
GridPairs grid_pairs_in(const Config& config, GridPairs usual);

// [tokens, 2 x frequencies]. With no grid pairs, a token's position is its place in the sequence.
Matrix row_angles(Compute& compute, std::span<const BatchRow> rows, std::span<const float> frequencies, GridPairs pairs,
                  Scratch& scratch);

std::vector<Context> contexts_of(std::span<const BatchRow> rows);

// Leaves in each matrix only the rows that want logits, and returns those. The others needed only their KV.
std::vector<BatchRow> keep_rows_with_logits(std::span<const BatchRow> rows, std::initializer_list<Matrix*> matrices);

}  // namespace ommat
