#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kernels/compute.h"
#include "kernels/matrix.h"
#include "kernels/norm.h"

namespace ommat {

// A Gated DeltaNet layer between its projections (Yang, Kautz and Hatamizadeh, 2024). It is in float32 at any
// precision.
struct DeltaNet {
  std::size_t key_heads = 0;    // of queries too
  std::size_t value_heads = 0;  // a multiple of key_heads
  std::size_t key_size = 0;
  std::size_t value_size = 0;
  std::size_t taps = 0;            // of the causal convolution
  std::vector<float> convolution;  // [taps, channels], the oldest input's first
  std::vector<float> decay_rates;  // for each value head
  std::vector<float> decay_biases;
  RmsNorm norm;  // of a value head

  [[nodiscard]] std::size_t value_width() const { return value_heads * value_size; }
  // Queries, keys and values.
  [[nodiscard]] std::size_t channels() const { return 2 * key_heads * key_size + value_width(); }
  // The floats of a state: a matrix for each value head, and the convolution's last inputs. A first state is all zeros.
  [[nodiscard]] std::size_t state_size() const;
};

// Where a token finds its sequence's state, and where it leaves the next. The two may be the same.
struct StateUpdate {
  const float* before = nullptr;
  float* after = nullptr;
};

// The projections of some tokens, a row for each.
struct DeltaNetInputs {
  Matrix qkv;                // [tokens, channels]; overwritten
  ConstMatrix output_gates;  // [tokens, value width]
  Matrix state_gates;        // [tokens, 2 x value heads]: how much to write, then how much to forget; overwritten
};

// Takes the rows in order, so one may read a state that an earlier one wrote, or overwrite one that an earlier one
// read. Prefill and decoding run the same arithmetic, so it is batch-invariant. `out` is [tokens, value width].
void gated_delta_net(Compute& compute, const DeltaNet& net, const DeltaNetInputs& inputs,
                     std::span<const StateUpdate> states, Matrix out);

}  // namespace ommat
