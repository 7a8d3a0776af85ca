#include "kernels/delta_net.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/assert_shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/delta_net.cpp"
#include <hwy/foreach_target.h>

#include "kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// The columns of a state's matrix do not meet, so a task takes a strip of them through all the rows. A strip is
// contiguous, [key size, kStripColumns], and stays in the nearest cache.
inline constexpr std::size_t kStripVectors = 4;
inline constexpr std::size_t kStripColumns = kStripVectors * kLanes;

std::size_t strips_of(const DeltaNet& net) { return divide_up(net.value_size, kStripColumns); }
std::size_t matrices_size(const DeltaNet& net) {
  return net.value_heads * strips_of(net) * net.key_size * kStripColumns;
}
std::size_t run_state_size(const DeltaNet& net) {
  return round_up(matrices_size(net) + (net.taps - 1) * net.channels(), kCacheLine / sizeof(float));
}

// x = SiLU(convolution), for `size` channels from `first` on. A state has the earlier inputs as [taps - 1, channels].
void convolve(const DeltaNet& net, StateUpdate state, std::size_t first, std::size_t size, float* x) {
  const std::size_t channels = net.channels();
  const float* before = state.before + matrices_size(net) + first;
  float* after = state.after + matrices_size(net) + first;
  for_each_vector(size, [&](std::size_t i, std::size_t count) HWY_ATTR {
    FloatVector sum = hn::Zero(df);
    for (std::size_t tap = 0; tap < net.taps; ++tap) {
      const FloatVector input = load(tap + 1 < net.taps ? before + tap * channels + i : x + i, count);
      sum = hn::MulAdd(input, load(&net.convolution[tap * channels + first + i], count), sum);
      if (tap != 0) store(input, after + (tap - 1) * channels + i, count);
    }
    store(silu<Accuracy::full>(sum), x + i, count);
  });
}

void scale_to_length(float* x, std::size_t size, float length) {
  constexpr float kEpsilon = 1e-6F;
  const float norm = l2_norm(x, size);
  const FloatVector factor = hn::Set(df, length / std::sqrt(norm * norm + kEpsilon));
  for_each_vector(size, [&](std::size_t i, std::size_t count)
                            HWY_ATTR { store(hn::Mul(load(x + i, count), factor), x + i, count); });
}

// Turns a head's two gates into the factors of the delta rule.
void open_state_gates(const DeltaNet& net, std::size_t head, float* gates) {
  float& strength = gates[head];
  float& decay = gates[net.value_heads + head];
  const float step = decay + net.decay_biases[head];
  const float softplus = std::max(step, 0.0F) + std::log1p(std::exp(-std::abs(step)));
  strength = 1 / (1 + std::exp(-strength));
  decay = std::exp(std::max(-net.decay_rates[head] * softplus, kLeastExponent * std::numbers::ln2_v<float>));
}

// The heads of queries, keys and values are numbered in that order.
void prepare_head(const DeltaNet& net, const DeltaNetInputs& inputs, std::span<const StateUpdate> states,
                  std::size_t head) {
  for (std::size_t r = 0; r < states.size(); ++r) {
    if (head < 2 * net.key_heads) {
      float* x = inputs.qkv.row(r) + head * net.key_size;
      convolve(net, states[r], head * net.key_size, net.key_size, x);
      scale_to_length(x, net.key_size, head < net.key_heads ? 1 / std::sqrt(static_cast<float>(net.key_size)) : 1);
    } else {
      const std::size_t value_head = head - 2 * net.key_heads;
      const std::size_t first = 2 * net.key_heads * net.key_size + value_head * net.value_size;
      convolve(net, states[r], first, net.value_size, inputs.qkv.row(r) + first);
      open_state_gates(net, value_head, inputs.state_gates.row(r));
    }
  }
}

struct DeltaToken {
  const float* query;
  const float* key;
  std::span<const float> values;  // of the strip
  float strength;
  float decay;
};

// S = decay x S; S += key' x strength x (values - key S); out = query S
HWY_INLINE void apply_delta_rule(const DeltaToken& token, std::size_t key_size, StateUpdate strip, float* out) {
  const FloatVector decay = hn::Set(df, token.decay);
  FloatVector deltas[kStripVectors];
  FloatVector sums[kStripVectors];
  OMMAT_UNROLL for (FloatVector& sum : sums) sum = hn::Zero(df);
  for (std::size_t k = 0; k < key_size; ++k) {
    const FloatVector key = hn::Set(df, token.key[k]);
    OMMAT_UNROLL for (std::size_t v = 0; v < kStripVectors; ++v) {
      sums[v] = hn::MulAdd(key, load(strip.before + k * kStripColumns + v * kLanes), sums[v]);
    }
  }
  const std::size_t size = token.values.size();
  OMMAT_UNROLL for (std::size_t v = 0; v < kStripVectors; ++v) {
    const FloatVector values = v * kLanes < size ? load(&token.values[v * kLanes], size - v * kLanes) : hn::Zero(df);
    deltas[v] = hn::Mul(hn::NegMulAdd(decay, sums[v], values), hn::Set(df, token.strength));
    sums[v] = hn::Zero(df);
  }
  for (std::size_t k = 0; k < key_size; ++k) {
    const FloatVector key = hn::Set(df, token.key[k]);
    const FloatVector query = hn::Set(df, token.query[k]);
    OMMAT_UNROLL for (std::size_t v = 0; v < kStripVectors; ++v) {
      const std::size_t at = k * kStripColumns + v * kLanes;
      const FloatVector state = hn::MulAdd(key, deltas[v], hn::Mul(decay, load(strip.before + at)));
      store(state, strip.after + at);
      sums[v] = hn::MulAdd(query, state, sums[v]);
    }
  }
  OMMAT_UNROLL for (std::size_t v = 0; v < kStripVectors; ++v) {
    if (v * kLanes < size) store(sums[v], out + v * kLanes, size - v * kLanes);
  }
}

void run_strip(const DeltaNet& net, const DeltaNetInputs& inputs, std::span<const StateUpdate> states,
               std::size_t strip, Matrix out) {
  const std::size_t head = strip / strips_of(net);
  const std::size_t inside = strip % strips_of(net) * kStripColumns;
  const std::size_t column = head * net.value_size + inside;
  const std::size_t key_column = head / (net.value_heads / net.key_heads) * net.key_size;
  const std::size_t key_width = net.key_heads * net.key_size;
  const std::size_t at = strip * net.key_size * kStripColumns;
  for (std::size_t r = 0; r < states.size(); ++r) {
    const float* qkv = inputs.qkv.row(r);
    const DeltaToken token{.query = qkv + key_column,
                           .key = qkv + key_width + key_column,
                           .values = {qkv + 2 * key_width + column, std::min(kStripColumns, net.value_size - inside)},
                           .strength = inputs.state_gates.row(r)[head],
                           .decay = inputs.state_gates.row(r)[net.value_heads + head]};
    apply_delta_rule(token, net.key_size, {states[r].before + at, states[r].after + at}, out.row(r) + column);
  }
}

void gate_output(const DeltaNet& net, const float* gates, std::span<float> out) {
  rms_norm_heads(out, net.norm);
  for_each_vector(out.size(), [&](std::size_t i, std::size_t count) HWY_ATTR {
    store(hn::Mul(load(&out[i], count), silu<Accuracy::full>(load(gates + i, count))), &out[i], count);
  });
}

void run_delta_net(Compute& compute, const DeltaNet& net, const DeltaNetInputs& inputs,
                   std::span<const StateUpdate> states, Matrix out) {
  compute.for_each(2 * net.key_heads + net.value_heads,
                   [&](std::size_t head, Scratch&) HWY_ATTR { prepare_head(net, inputs, states, head); });
  compute.for_each(net.value_heads * strips_of(net),
                   [&](std::size_t strip, Scratch&) HWY_ATTR { run_strip(net, inputs, states, strip, out); });
  compute.for_each_row(
      out.rows, [&](std::size_t r) HWY_ATTR { gate_output(net, inputs.output_gates.row(r), {out.row(r), out.cols}); });
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(run_state_size);
HWY_EXPORT(run_delta_net);

std::size_t DeltaNet::state_size() const { return HWY_DYNAMIC_DISPATCH(run_state_size)(*this); }

void gated_delta_net(Compute& compute, const DeltaNet& net, const DeltaNetInputs& inputs,
                     std::span<const StateUpdate> states, Matrix out) {
  assert_shape("DeltaNet's input width", inputs.qkv.cols, net.channels());
  assert_shape("DeltaNet's number of output gates", inputs.output_gates.cols, net.value_width());
  assert_shape("DeltaNet's number of state gates", inputs.state_gates.cols, 2 * net.value_heads);
  assert_shape("DeltaNet's output width", out.cols, net.value_width());
  for (const std::size_t rows : {inputs.qkv.rows, inputs.output_gates.rows, inputs.state_gates.rows, out.rows})
    assert_shape("DeltaNet's number of rows", rows, states.size());
  HWY_DYNAMIC_DISPATCH(run_delta_net)(compute, net, inputs, states, out);
}

}  // namespace ommat
#endif
