#pragma once

#include "kernels/linear.h"
#include "kernels/norm.h"

namespace ommat {

// A layer of a plain vision transformer, but for its attention.
struct VisionBlock {
  LayerNorm attention_norm;
  Weights qkv;
  Weights out;
  LayerNorm mlp_norm;
  Weights up;
  Weights down;

  // Queries, keys and values of LN(x).
  void project(Compute& compute, ConstMatrix x, Matrix to) const;
  // x += Out(context), then x += MLP(LN(x)).
  void finish(Compute& compute, ConstMatrix context, Matrix x) const;
};

}  // namespace ommat
