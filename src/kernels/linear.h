#pragma once

#include "kernels/compute.h"
#include "kernels/matrix.h"
#include "kernels/weights.h"

namespace ommat {

// What happens to a layer's results on their way out, while they are still in the nearest cache.
enum class Finish { store, add, multiply, gelu_tanh };

// out = x W' + bias, for x of [rows, weights.inputs]. It is batch-invariant, on any number of threads.
// `out` may overlap `x`.
void linear(Compute& compute, ConstMatrix x, const Weights& weights, Matrix out, Finish finish = Finish::store);

}  // namespace ommat
