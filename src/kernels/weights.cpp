#include "kernels/weights.h"

#include <cmath>

#include "base/error.h"
#include "kernels/assert_shape.h"
#include "kernels/balance.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/weights.cpp"
#include <hwy/foreach_target.h>

#include "kernels/neon_linear-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

struct SourceRow {
  const LayerTensors* layer = nullptr;  // null for a column that only pads the last panel
  std::size_t row = 0;
};

SourceRow source_of(std::span<const LayerTensors> layers, Join join, std::size_t panel, std::size_t column) {
  if (join == Join::swiglu) {
    // A panel's left vector is the gate of its right one.
    const LayerTensors& layer = layers[column / kLanes];
    const std::size_t row = panel * kLanes + column % kLanes;
    return row < layer.weight.rows ? SourceRow{&layer, row} : SourceRow{};
  }
  std::size_t row = panel * kPanelColumns + column;
  for (const LayerTensors& layer : layers) {
    if (row < layer.weight.rows) return {&layer, row};
    row -= layer.weight.rows;
  }
  return {};
}

template <typename Format>
std::byte* pack_panel(std::span<const LayerTensors> layers, std::span<const float> factors, const Weights& weights,
                      std::size_t panel, Scratch& scratch) {
  auto* row = scratch.get<float>(depth_of(weights.inputs));
  std::byte* values = weights.values + panel * Format::panel_bytes(depth_of(weights.inputs));
  for (std::size_t column = 0; column < kPanelColumns; ++column) {
    const auto [layer, index] = source_of(layers, weights.join, panel, column);
    if (layer == nullptr) continue;
    layer->weight.read_row(index, row);
    for (std::size_t i = 0; i < factors.size(); ++i) row[i] *= factors[i];
    const std::size_t output = panel * kPanelColumns + column;
    weights.scales[output] = Format::pack_column(row, weights.inputs, values, column);
    if (layer->bias)
      Tensor{layer->bias->type, layer->bias->data, layer->bias->cols, 1}.read_row(index, &weights.bias[output]);
  }
  return values;
}

void pack(Compute& compute, Arena& arena, std::span<const LayerTensors> layers, std::span<const float> factors,
          Weights& weights) {
  weights.panels = divide_up(weights.outputs, weights.join == Join::swiglu ? kLanes : kPanelColumns);
  weights.scales = arena.take<float>(weights.panels * kPanelColumns);
  weights.bias = arena.take<float>(weights.panels * kPanelColumns);
  with_format(weights.format, [&]<typename Format>(Format) HWY_ATTR {
    weights.values = arena.take<std::byte>(weights.panels * Format::panel_bytes(depth_of(weights.inputs)));
    const std::vector<std::byte*> pages = arena.untouched_pages();
    compute.for_each(pages.size(), [&](std::size_t page, Scratch&) { *pages[page] = std::byte{0}; });
    const std::size_t tasks = std::min(weights.panels, 2 * compute.threads());
    compute.for_each(tasks, [&](std::size_t task, Scratch& scratch) HWY_ATTR {
      for (std::size_t p = weights.panels * task / tasks; p < weights.panels * (task + 1) / tasks; ++p) {
        [[maybe_unused]] std::byte* panel = pack_panel<Format>(layers, factors, weights, p, scratch);
#if HWY_ARCH_ARM_A64
        if (compute.kernels().neon != Neon::none) arrange_for_neon<Format>(panel, depth_of(weights.inputs));
#endif
      }
    });
  });
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(pack);

Weights pack_weights(Compute& compute, Arena& arena, WeightFormat format, std::span<const LayerTensors> layers,
                     Join join, Columns columns) {
  Weights weights{.format = format, .join = join, .inputs = layers.front().weight.cols};
  if (join == Join::swiglu) assert_shape("the number of SwiGLU's layers", layers.size(), 2);
  for (const auto& [weight, bias] : layers) {
    assert_shape("a joined layer's input width", weight.cols, weights.inputs);
    if (join == Join::swiglu) assert_shape("a SwiGLU layer's output width", weight.rows, layers.front().weight.rows);
    if (bias) assert_shape("the width of a layer's bias", bias->cols, weight.rows);
  }
  if (weights.inputs > kMaxLayerInputs) {
    throw bad_input("a layer has {} inputs, over the limit of {}; choose another model", weights.inputs,
                    kMaxLayerInputs);
  }
  const bool has_byte_inputs = format == WeightFormat::int8 || format == WeightFormat::bounded_int8;
  if (has_byte_inputs && weights.inputs > kMaxByteInputs) weights.format = WeightFormat::int16;
  for (const LayerTensors& layer : layers.first(join == Join::swiglu ? 1 : layers.size())) {
    weights.outputs += layer.weight.rows;
  }
  const std::vector<float> factors =
      columns == Columns::balanced ? balancing_factors(compute, layers) : std::vector<float>();
  if (!factors.empty()) {
    weights.input_scales = arena.take<float>(factors.size());
    std::ranges::transform(factors, weights.input_scales, [](float factor) { return 1 / factor; });
  }
  HWY_DYNAMIC_DISPATCH(pack)(compute, arena, layers, factors, weights);
  return weights;
}

}  // namespace ommat
#endif
