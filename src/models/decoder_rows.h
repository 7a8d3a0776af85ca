#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <vector>

#include "models/config.h"
#include "models/model.h"

namespace ommat {

// Interleaved M-RoPE. Of the pairs of a head, the second of every three turns by a token's row and the third by its
// column, up to so many. The rest turn by its time.
struct GridPairs {
  std::size_t rows = 0;
  std::size_t columns = 0;
};

// From a text model's mrope_section, for which `usual` stands in.
GridPairs grid_pairs_in(const Config& config, GridPairs usual);

// Each row's rotary angles. With no grid pairs, a token's position is its place in the sequence.
void set_row_angles(Compute& compute, std::span<const BatchRow> rows, std::span<const float> frequencies,
                    GridPairs pairs, Matrix angles);

// A media token's own embedding, or else the table's.
void embed_rows(Compute& compute, std::span<const BatchRow> rows, const Tensor& table, Matrix x);

// Leaves in each matrix, and in `contexts`, only the rows that want logits.
void keep_rows_with_logits(std::span<const BatchRow> rows, std::initializer_list<Matrix*> matrices,
                           std::vector<Context>& contexts);

}  // namespace ommat
