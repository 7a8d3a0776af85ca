#pragma once

#include <cstdint>

#include "kernels/compute.h"
#include "kernels/matrix.h"
#include "kernels/precision.h"

namespace ommat {

// In `fast`, some CPUs take scores from 8-bit integers or bfloat16, whose error grows with the scores. Large ones
// get 16-bit integers.
enum class Scores { usual, large };

// Unmasked attention of every row to every row, as a vision encoder has it. A row of `qkv` holds the queries of all
// heads, then their keys, then their values. It may be asked for a few heads at a time, and `out` may be the
// queries' own columns.
void attend_all(Compute& compute, ConstMatrix qkv, std::size_t heads, Precision precision, Matrix out,
                std::size_t first_head = 0, std::size_t most_heads = SIZE_MAX, Scores scores = Scores::usual);

}  // namespace ommat
