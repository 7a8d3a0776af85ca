#pragma once

#include <span>
#include <vector>

#include "kernels/compute.h"
#include "kernels/weights.h"

namespace ommat {

// A trained layer often meets an input that is always huge with a column of tiny weights, or the reverse. Quantising
// rounds the tiny side away, and the huge side multiplies that error. Scaling the column one way and its input the
// other changes no product, and needs no sample of the inputs.
//
// Returns the factor for each column that brings the outliers to the usual size, or nothing if there is no outlier.
std::vector<float> balancing_factors(Compute& compute, std::span<const LayerTensors> layers);

}  // namespace ommat
