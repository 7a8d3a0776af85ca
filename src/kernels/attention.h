#pragma once

#include "kernels/compute.h"
#include "kernels/matrix.h"
#include "kernels/precision.h"

namespace ommat {

// Unmasked attention of every row to every row, as a vision encoder has it. A row of `qkv` holds the queries of all
// heads, then their keys, then their values.
void attend_all(Compute& compute, ConstMatrix qkv, std::size_t heads, Precision precision, Matrix out);

}  // namespace ommat
