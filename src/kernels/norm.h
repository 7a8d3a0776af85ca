#pragma once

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

}  // namespace ommat
