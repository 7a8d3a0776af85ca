#pragma once

#include <filesystem>
#include <initializer_list>
#include <stop_token>
#include <string>
#include <vector>

#include "kernels/compute.h"
#include "kernels/norm.h"
#include "kernels/precision.h"
#include "kernels/weights.h"
#include "models/checkpoint.h"

namespace ommat {

// What a linear layer does in its model, which decides how far `fast` may quantise it.
enum class Role {
  encoder,            // bound by arithmetic, and tolerant
  sensitive_encoder,  // the same, but not of bounded_int8, whose inputs have half a bit less
  bridge,             // small, and either all of a picture passes through it or its error is magnified
  decoder,            // bound by memory while decoding, and sensitive to quantised inputs
  head,               // the same, but too sensitive or too small for four bits to pay
};

// Binds a checkpoint's tensors by name, so that a missing or misshapen one fails at load. It owns their memory.
class Loader {
 public:
  struct Layer {
    std::string name;  // without ".weight" or ".bias"
    Shape shape;
    bool has_bias = false;
  };

  Loader(const std::filesystem::path& folder, Precision precision, WeightBits bits, Compute& compute,
         std::stop_token stop)
      : checkpoint_(folder), precision_(precision), bits_(bits), compute_(compute), stop_(std::move(stop)) {}

  [[nodiscard]] const Checkpoint& checkpoint() const { return checkpoint_; }
  // The precision of the arithmetic: `safe` differs from `f32` only in how this keeps the weights.
  [[nodiscard]] Precision precision() const { return precision_ == Precision::fast ? precision_ : Precision::f32; }

  [[nodiscard]] std::vector<float> floats(const std::string& name, const Shape& shape) const;
  [[nodiscard]] LayerNorm layer_norm(const std::string& name, std::size_t width, double epsilon) const;
  [[nodiscard]] RmsNorm rms_norm(const std::string& name, std::size_t width, double epsilon) const;
  [[nodiscard]] Weights linear(Role role, std::initializer_list<Layer> layers, Join join = Join::side_by_side);
  // For a layer that is only a part of a tensor.
  [[nodiscard]] Weights pack(Role role, const LayerTensors& layer);

 private:
  [[nodiscard]] WeightFormat format_for(Role role) const;
  [[nodiscard]] Columns columns() const {
    return precision_ == Precision::fast ? Columns::balanced : Columns::unchanged;
  }

  Checkpoint checkpoint_;
  Precision precision_;
  WeightBits bits_;
  Compute& compute_;
  std::stop_token stop_;
  Arena arena_;
};

}  // namespace ommat
