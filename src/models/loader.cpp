#include "models/loader.h"

#include "base/error.h"

namespace ommat {

std::vector<float> Loader::floats(const std::string& name, const Shape& shape) const {
  const Tensor tensor = checkpoint_.require(name, shape);
  std::vector<float> values = tensor.to_floats();
  checkpoint_.release(tensor);
  return values;
}

LayerNorm Loader::layer_norm(const std::string& name, std::size_t width, double epsilon) const {
  return {floats(name + ".weight", {width}), floats(name + ".bias", {width}), static_cast<float>(epsilon)};
}

RmsNorm Loader::rms_norm(const std::string& name, std::size_t width, double epsilon) const {
  return {floats(name + ".weight", {width}), static_cast<float>(epsilon)};
}

Weights Loader::linear(Role role, std::initializer_list<Layer> layers, Join join) {
  if (stop_.stop_requested()) throw cancelled();
  std::vector<LayerTensors> tensors;
  for (const Layer& layer : layers) {
    tensors.push_back({checkpoint_.require(layer.name + ".weight", layer.shape)});
    if (layer.has_bias) tensors.back().bias = checkpoint_.require(layer.name + ".bias", {layer.shape.front()});
  }
  const Weights weights = pack_weights(compute_, arena_, format_for(role), tensors, join, columns());
  for (const LayerTensors& layer : tensors) checkpoint_.release(layer.weight);
  return weights;
}

Weights Loader::pack(Role role, const LayerTensors& layer) {
  return pack_weights(compute_, arena_, format_for(role), {&layer, 1}, Join::side_by_side, columns());
}

WeightFormat Loader::format_for(Role role) const {
  if (precision_ == Precision::f32) return WeightFormat::f32;
  if (precision_ == Precision::safe) return WeightFormat::f16;
  if (role == Role::decoder && bits_ == WeightBits::four) return WeightFormat::grouped_int4;
  if (role == Role::decoder || role == Role::head) return WeightFormat::grouped_int8;
  const WeightFormat quickest = quickest_format(compute_.kernels());
  const bool is_tolerant = role == Role::encoder || (role == Role::sensitive_encoder && quickest == WeightFormat::int8);
  return is_tolerant ? quickest : WeightFormat::int16;
}

}  // namespace ommat
