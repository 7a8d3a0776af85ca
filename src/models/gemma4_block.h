#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "kernels/linear.h"
#include "kernels/norm.h"
#include "models/loader.h"

namespace ommat {

// What a block of the language model and one of the encoder have in common.
struct GemmaBlock {
  RmsNorm attention_norm, query_norm, key_norm, value_norm, after_attention;
  Weights out;
  RmsNorm mlp_norm, after_mlp;
  Weights gate, up, down;

  void load_norms(Loader& loader, const std::string& at, std::size_t width, std::size_t head_size, double epsilon) {
    attention_norm = loader.rms_norm(at + "input_layernorm", width, epsilon);
    after_attention = loader.rms_norm(at + "post_attention_layernorm", width, epsilon);
    mlp_norm = loader.rms_norm(at + "pre_feedforward_layernorm", width, epsilon);
    after_mlp = loader.rms_norm(at + "post_feedforward_layernorm", width, epsilon);
    value_norm = {std::vector<float>(head_size, 1), static_cast<float>(epsilon)};
    query_norm = loader.rms_norm(at + "self_attn.q_norm", head_size, epsilon);
    // Gemma does not divide its scores by the root of the head's size, as the kernels do.
    for (float& gain : query_norm.gain) gain *= std::sqrt(static_cast<float>(head_size));
  }

  // x += RMS(Attention), then x = (x + RMS(GeGLU(RMS(x)))) x factor.
  void finish(Compute& compute, ConstMatrix context, Matrix x, Scratch& scratch, float factor = 1) const {
    const Matrix work = scratch.padded_matrix(x.rows, x.cols + gate.outputs);
    const Matrix y = work.col_range(0, x.cols);
    const Matrix hidden = work.col_range(x.cols, gate.outputs);
    linear(compute, context, out, y);
    add_rms_norm(compute, y, after_attention, x);
    rms_norm(compute, x, mlp_norm, y);
    linear(compute, y, gate, hidden, Finish::gelu_tanh);
    linear(compute, y, up, hidden, Finish::multiply);
    linear(compute, hidden, down, y);
    add_rms_norm(compute, y, after_mlp, x, factor);
  }
};

}  // namespace ommat
