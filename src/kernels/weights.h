#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "kernels/compute.h"
#include "kernels/memory.h"
#include "kernels/tensor.h"

namespace ommat {

// How a linear layer holds its weights, and so what its inputs are quantised to. docs/kernels.md gives the reasons.
enum class WeightFormat {
  f32,
  f16,           // float16 weights times a power of two a row, which holds bfloat16 too; the arithmetic of f32
  int16,         // 16-bit weights and inputs, one scale a row
  grouped_int8,  // 8-bit weights with a multiplier for each 32, widened to int16 on use: half the memory traffic
  grouped_int4,  // the same with 16 levels
  int8,          // 8-bit weights and inputs after a Hadamard rotation, one scale a row: for VNNI, AMX and Arm
  bounded_int8,  // the same, scaled so that short sums fit 16 bits: for CPUs without those
};

// For layers that are bound by arithmetic, and that bear 8-bit inputs.
constexpr WeightFormat quickest_format(const KernelSet& kernels) {
  if (kernels.has_byte_dots() || kernels.amx != Amx::none) return WeightFormat::int8;
  return kernels.vectors == Vectors::portable ? WeightFormat::int16 : WeightFormat::bounded_int8;
}

// A layer as a checkpoint has it: [outputs, inputs], and perhaps [1, outputs].
struct LayerTensors {
  Tensor weight;
  std::optional<Tensor> bias;
};

// Layers that read the same input are multiplied as one.
enum class Join {
  side_by_side,  // their outputs follow each other
  swiglu,        // two layers, whose output is silu(first) x second
};

// Whether columns far from the usual size are scaled to it before they are quantised: see kernels/balance.h.
enum class Columns { unchanged, balanced };

struct Bounds {
  float least = 0;
  float most = 0;
};

// A linear layer laid out for the instruction set in use, in panels of a few outputs each. An Arena owns the memory.
struct Weights {
  WeightFormat format = WeightFormat::f32;
  Join join = Join::side_by_side;
  std::size_t inputs = 0;
  std::size_t outputs = 0;
  std::size_t panels = 0;
  std::byte* values = nullptr;
  float* scales = nullptr;
  float* bias = nullptr;
  float* input_scales = nullptr;       // undo the columns' balancing, if there was any
  std::optional<Bounds> input_bounds;  // values are clamped to these
  std::optional<Bounds> output_bounds;
  std::optional<float> soft_cap;  // an output y becomes cap x tanh(y / cap)
};

// The integer formats' guarantee against overflow holds up to this many inputs.
inline constexpr std::size_t kMaxLayerInputs = 1 << 20;
// For 8-bit inputs it holds up to this many, so a wider layer is packed as int16.
inline constexpr std::size_t kMaxByteInputs = 1 << 17;

Weights pack_weights(Compute& compute, Arena& arena, WeightFormat format, std::span<const LayerTensors> layers,
                     Join join = Join::side_by_side, Columns columns = Columns::unchanged);

}  // namespace ommat
