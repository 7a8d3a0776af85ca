#include "kernels/amx_startup.h"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <system_error>

#include "base/random.h"
#include "kernels/attention.h"
#include "kernels/linear.h"

namespace ommat {
namespace {

// Linux ends a process that uses the tile registers without asking first. Its answer holds for every thread.
std::optional<std::string> request_tile_registers() {
#ifdef SYS_arch_prctl
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  if (syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0) return std::nullopt;
  if (errno == ENOSPC)
    return "the operating system refused it, since a thread of this program has a small signal stack";
  return fmt::format("the operating system refused it ({}); it needs Linux 5.16 or later, and a sandbox that allows it",
                     std::generic_category().message(errno));
#else
  return "the operating system refused it, since this is no x86 CPU";
#endif
}

}  // namespace

std::vector<KernelSample> sample_kernels(const KernelSet& kernels) {
  // More than one block each way, and not whole ones.
  constexpr std::size_t kRows = 40;
  constexpr std::size_t kWidth = 72;
  Random random(1);
  std::vector<float> noise(3 * kRows * kWidth);
  for (float& value : noise) value = static_cast<float>(2 * random.unit() - 1);

  Compute compute(1, kernels);
  Arena arena;
  std::vector<KernelSample> samples;
  const auto add_sample = [&](std::string_view kernel, float tolerance) {
    samples.push_back({kernel, tolerance, std::vector<float>(kRows * kWidth)});
    return Matrix{samples.back().values.data(), kRows, kWidth};
  };
  const LayerTensors layer{
      {NumberType::f32, reinterpret_cast<const std::uint8_t*>(&noise[kRows * kWidth]), kWidth, kWidth}};
  const auto sample_linear = [&](std::string_view kernel, WeightFormat format) {
    const Weights weights = pack_weights(compute, arena, format, {&layer, 1});
    linear(compute, {noise.data(), kRows, kWidth}, weights, add_sample(kernel, 0));
  };
  sample_linear("8-bit product", WeightFormat::int8);
  sample_linear("16-bit product", WeightFormat::grouped_int8);
  attend_all(compute, {noise.data(), kRows, 3 * kWidth}, 1, Precision::fast, add_sample("attention", 0.01F));
  return samples;
}

std::optional<std::string> first_mismatch(std::span<const KernelSample> amx, std::span<const KernelSample> vectors) {
  for (std::size_t i = 0; i < amx.size(); ++i) {
    const auto is_close = [&](float a, float b) { return std::abs(a - b) <= amx[i].tolerance; };
    if (!std::ranges::equal(amx[i].values, vectors[i].values, is_close)) {
      return fmt::format("its {} disagreed with the vector kernels' in the check at start-up", amx[i].kernel);
    }
  }
  return std::nullopt;
}

std::optional<std::string> start_amx(const KernelSet& kernels) {
  if (std::optional<std::string> refusal = request_tile_registers()) return refusal;
  KernelSet vectors = kernels;
  vectors.amx = Amx::none;
  return first_mismatch(sample_kernels(kernels), sample_kernels(vectors));
}

}  // namespace ommat
