#include "models/vision_block.h"

namespace ommat {

void VisionBlock::project(Compute& compute, ConstMatrix x, Matrix to) const {
  compute.for_each_block(x.rows, [&](Compute& pool, std::size_t first, std::size_t rows, Scratch& scratch) {
    const Matrix normed = scratch.matrix(rows, x.cols);
    layer_norm(pool, x.row_range(first, rows), attention_norm, normed);
    linear(pool, normed, qkv, to.row_range(first, rows));  // [rows, 3 x width]
  });
}

void VisionBlock::finish(Compute& compute, ConstMatrix context, Matrix x) const {
  compute.for_each_block(x.rows, [&](Compute& pool, std::size_t first, std::size_t rows, Scratch& scratch) {
    const Matrix own = x.row_range(first, rows);
    const Matrix work = scratch.padded_matrix(rows, std::max(x.cols, up.outputs));
    const Matrix normed = work.col_range(0, x.cols);
    const Matrix hidden = work.col_range(0, up.outputs);
    linear(pool, context.row_range(first, rows), out, own, Finish::add);  // [rows, width]
    layer_norm(pool, own, mlp_norm, normed);
    linear(pool, normed, up, hidden, Finish::gelu_tanh);  // [rows, hidden width]
    linear(pool, hidden, down, own, Finish::add);         // [rows, width]
  });
}

}  // namespace ommat
