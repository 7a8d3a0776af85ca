#include "kernels/linear.h"

#include <type_traits>
#include <utility>

#include "kernels/assert_shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/linear.cpp"
#include <hwy/foreach_target.h>

#include "kernels/amx_linear-inl.h"
#include "kernels/neon_linear-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

inline constexpr std::size_t kRowsPerQuantisingTask = 16;
// With fewer, splitting a panel's 16-bit weights for AMX takes about as long as multiplying them on the vectors.
inline constexpr std::size_t kLeastAmxRows = 13;

template <typename Format>
struct VectorMultiplier {
  using Sum = Format::Sum;
  static constexpr std::size_t kRows = kTileRows;
  // A block of quantised rows stays in the second-level cache while the panels stream past it.
  static constexpr std::size_t kBlockBytes = 192 * kKiB;
  static constexpr std::size_t kTasksPerThread = 32;  // at most

  // A line of padding keeps rows of a power-of-two length from mapping to the same cache sets.
  static constexpr std::size_t row_bytes(std::size_t depth) {
    return round_up(Format::row_bytes(depth), kCacheLine) | kCacheLine;
  }

  static float quantise_row(const Product<Sum>& product, std::size_t row, const float* x, float* work) {
    return Format::quantise_row(x, product.weights.inputs, product.rows + row * row_bytes(product.depth), work);
  }

  static void run(const Product<Sum>& product, ProductTask task, Scratch& scratch) {
    for (std::size_t panel = task.first_panel; panel < task.end_panel; ++panel) {
      const std::byte* values = product.weights.values + panel * Format::panel_bytes(product.depth);
      if constexpr (kIsGrouped<Format>) {
        if (task.end_row - task.first_row > kMostRows<Format>) {
          auto* wide = scratch.get<std::byte>(Int16::panel_bytes(product.depth));
          Format::widen(values, product.depth, wide);
          multiply_panel<Int16>(product, task, panel, wide);
          continue;
        }
      }
      multiply_panel<Format>(product, task, panel, values);
    }
  }

 private:
  // In one tile. AVX-512 has the registers for more, which spares eight streams the widening of each panel.
  template <typename PanelFormat>
  static constexpr std::size_t kMostRows = kIsGrouped<PanelFormat> && kLanes == 16 ? 8 : kRows;

  template <typename PanelFormat>
  static void multiply_panel(const Product<Sum>& product, ProductTask task, std::size_t panel,
                             const std::byte* values) {
    const std::size_t depth = product.depth;
    HWY_ALIGN Sum sums[kMostRows<PanelFormat> * kPanelColumns];
    TileProduct tile{nullptr, row_bytes(depth), values, depth, sums};
    // The last few tiles share the prefetching of the next panel. Rows are split evenly (eight as four and four),
    // since a very short tile leaves the multipliers idle.
    const std::byte* next = product.weights.values + (panel + 1) * Format::panel_bytes(depth);
    const std::size_t fetchers = Format::panel_bytes(depth) / prefetch_bytes(depth);
    for (std::size_t row = task.first_row, left = divide_up(task.end_row - row, kMostRows<PanelFormat>); left > 0;
         --left) {
      const std::size_t rows = divide_up(task.end_row - row, left);
      tile.rows = product.rows + row * tile.row_bytes;
      if (left <= fetchers) tile.prefetch = std::exchange(next, next + prefetch_bytes(depth));
      product.epilogue.prefetch(panel, row, rows);
      with_dot_products(product.kernels, [&]<typename Dot>(Dot) HWY_ATTR {
        multiply<PanelFormat, Dot, kMostRows<PanelFormat>>(rows, tile);
      });
      product.epilogue.apply(sums, panel, row, rows);
      row += rows;
    }
  }
};

const float* clamped_and_balanced(const float* x, const Weights& weights, float* to) {
  if (!weights.input_bounds && weights.input_scales == nullptr) return x;
  for_each_vector(weights.inputs, [&](std::size_t i, std::size_t count) HWY_ATTR {
    FloatVector values = load(x + i, count);
    if (weights.input_bounds) values = clamp(values, *weights.input_bounds);
    if (weights.input_scales != nullptr) values = hn::Mul(values, load(weights.input_scales + i, count));
    store(values, to + i, count);
  });
  return to;
}

// Quantises the rows, and then divides the product between the threads.
template <typename Multiplier>
void run_product(Compute& compute, ConstMatrix x, const Weights& weights, Matrix out, Finish finish) {
  constexpr std::size_t kRows = Multiplier::kRows;
  const std::size_t depth = depth_of(weights.inputs);
  const std::size_t tiles = divide_up(x.rows, kRows);
  const std::size_t scales_bytes = round_up(x.rows * sizeof(float), kCacheLine);
  auto* memory = compute.shared().get<std::byte>(scales_bytes + tiles * kRows * Multiplier::row_bytes(depth));
  auto* row_scales = reinterpret_cast<float*>(memory);
  const Product<typename Multiplier::Sum> product{
      compute.kernels(), weights, depth, memory + scales_bytes, {weights, row_scales, out, finish}};
  compute.for_each(divide_up(x.rows, kRowsPerQuantisingTask), [&](std::size_t task, Scratch& scratch) HWY_ATTR {
    auto* work = scratch.get<float>(2 * depth);
    for (std::size_t row = task * kRowsPerQuantisingTask; row < std::min(x.rows, (task + 1) * kRowsPerQuantisingTask);
         ++row) {
      row_scales[row] = Multiplier::quantise_row(product, row, clamped_and_balanced(x.row(row), weights, work), work);
    }
  });

  const std::size_t blocks = std::min(tiles, divide_up(x.rows * Multiplier::row_bytes(depth), Multiplier::kBlockBytes));
  // Many short tasks even out the threads. A few rows are memory-bound, and do best with one long run a thread.
  const std::size_t tasks_wanted =
      compute.threads() * std::min<std::size_t>(divide_up(x.rows, 12), Multiplier::kTasksPerThread);
  const std::size_t runs = compute.threads() == 1 ? 1 : std::min(weights.panels, divide_up(tasks_wanted, blocks));
  compute.for_each(blocks * runs, [&](std::size_t task, Scratch& scratch) HWY_ATTR {
    const std::size_t block = task / runs;
    const std::size_t run = task % runs;
    Multiplier::run(product,
                    {tiles * block / blocks * kRows, std::min(x.rows, tiles * (block + 1) / blocks * kRows),
                     weights.panels * run / runs, weights.panels * (run + 1) / runs},
                    scratch);
  });
}

void run_linear(Compute& compute, ConstMatrix x, const Weights& weights, Matrix out, Finish finish) {
  const bool uses_amx = compute.kernels().amx != Amx::none && x.rows >= kLeastAmxRows;
  with_format(weights.format, [&]<typename Format>(Format) HWY_ATTR {
#if HWY_ARCH_ARM_A64
    if constexpr (kHasNeonProduct<Format>) {
      if (compute.kernels().neon != Neon::none)
        return run_product<NeonMultiplier<Format>>(compute, x, weights, out, finish);
    }
#endif
    if constexpr (std::is_same_v<Format, Int8>) {
      if (uses_amx) return run_product<AmxByteMultiplier>(compute, x, weights, out, finish);
    } else if constexpr (std::is_base_of_v<Int16, Format>) {
      if (uses_amx) return run_product<AmxShortMultiplier<Format>>(compute, x, weights, out, finish);
    }
    run_product<VectorMultiplier<Format>>(compute, x, weights, out, finish);
  });
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(run_linear);

void linear(Compute& compute, ConstMatrix x, const Weights& weights, Matrix out, Finish finish) {
  assert_shape("a linear layer's input width", x.cols, weights.inputs);
  assert_shape("a linear layer's output width", out.cols, weights.outputs);
  assert_shape("a linear layer's number of output rows", out.rows, x.rows);
  if (x.rows != 0) HWY_DYNAMIC_DISPATCH(run_linear)(compute, x, weights, out, finish);
}

}  // namespace ommat
#endif
