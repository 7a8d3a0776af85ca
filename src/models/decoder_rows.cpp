#include "models/decoder_rows.h"

#include <algorithm>

#include "kernels/rotary.h"
#include "models/rotary_config.h"

namespace ommat {

GridPairs grid_pairs_in(const Config& config, GridPairs usual) {
  const Config rope = rotary_settings(config);
  if (!rope.has("mrope_section")) return usual;
  const std::vector<double> pairs = rope.numbers("mrope_section");
  if (pairs.size() != 3 || std::ranges::min(pairs) < 1 || std::ranges::max(pairs) > Config::kMaxSize) {
    throw rope.wrong("mrope_section", "must be three counts");
  }
  return {static_cast<std::size_t>(pairs[1]), static_cast<std::size_t>(pairs[2])};
}

void set_row_angles(Compute& compute, std::span<const BatchRow> rows, std::span<const float> frequencies,
                    GridPairs pairs, Matrix angles) {
  const bool sees_grids = pairs.rows + pairs.columns != 0;
  compute.for_each_row(rows.size(), [&](std::size_t r) {
    std::vector<std::size_t> positions(frequencies.size(),
                                       sees_grids ? rows[r].position.time : rows[r].context.size() - 1);
    for (std::size_t pair = 0; pair < positions.size(); ++pair) {
      if (pair % 3 == 1 && pair / 3 < pairs.rows) positions[pair] = rows[r].position.row;
      if (pair % 3 == 2 && pair / 3 < pairs.columns) positions[pair] = rows[r].position.column;
    }
    rotary_angles(frequencies, positions, {angles.row(r), angles.cols});
  });
}

void embed_rows(Compute& compute, std::span<const BatchRow> rows, const Tensor& table, Matrix x) {
  compute.for_each_row(rows.size(), [&](std::size_t r) {
    if (rows[r].embedding != nullptr) {
      std::copy_n(rows[r].embedding, x.cols, x.row(r));
    } else {
      table.read_row(static_cast<std::size_t>(rows[r].token), x.row(r));
    }
  });
}

void keep_rows_with_logits(std::span<const BatchRow> rows, std::initializer_list<Matrix*> matrices,
                           std::vector<Context>& contexts) {
  std::size_t kept = 0;
  for (std::size_t r = 0; r < rows.size(); ++r) {
    if (!rows[r].wants_logits) continue;
    if (kept != r) {
      for (const Matrix* matrix : matrices) std::copy_n(matrix->row(r), matrix->cols, matrix->row(kept));
      contexts[kept] = contexts[r];
    }
    ++kept;
  }
  for (Matrix* matrix : matrices) matrix->rows = kept;
  contexts.resize(kept);
}

}  // namespace ommat
