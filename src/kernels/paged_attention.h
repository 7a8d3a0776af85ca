#pragma once

#include <span>

#include "base/token.h"
#include "kernels/compute.h"
#include "kernels/kv_memory.h"
#include "kernels/matrix.h"

namespace ommat {

// The pages that a token attends to, in order.
using Context = std::span<const Page>;

// Keeps one token's keys and values, each [heads x head size].
void store_kv(const KvMemory& memory, std::size_t layer, Page page, std::span<const float> keys,
              std::span<const float> values);

// Causal, grouped-query paged attention: row r of `queries` attends to `contexts[r]`. It is batch-invariant, so prefill
// and decoding agree to the bit.
//
// With a sliding window, `first_positions[r]` is the position of the first page of `contexts[r]`. Rows share the work
// of reading their pages if their contexts are overlapping slices of one list.
void attend_pages(Compute& compute, ConstMatrix queries, std::span<const Context> contexts, const KvMemory& memory,
                  std::size_t layer, Matrix out, std::span<const std::size_t> first_positions = {});

}  // namespace ommat
