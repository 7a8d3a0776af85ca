#pragma once

#include <span>
#include <vector>

#include "kernels/compute.h"
#include "kernels/matrix.h"

namespace ommat {

struct LayerNorm {
  std::vector<float> gain;
  std::vector<float> bias;
  float epsilon = 0;
};

struct RmsNorm {
  std::vector<float> gain;
  float epsilon = 0;
};

void layer_norm(Compute& compute, ConstMatrix x, const LayerNorm& norm, Matrix out);
void rms_norm(Compute& compute, ConstMatrix x, const RmsNorm& norm, Matrix out);

// out = (out + RMS(x)) x factor. It changes x.
void add_rms_norm(Compute& compute, Matrix x, const RmsNorm& norm, Matrix out, float factor = 1);

// Each head of one row, in place.
void rms_norm_heads(std::span<float> heads, const RmsNorm& norm);

}  // namespace ommat
