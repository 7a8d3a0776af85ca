#include "kernels/cpu.h"

#include <hwy/targets.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "kernels/amx_startup.h"

namespace ommat {
namespace {

CpuFeatures detect_features() {
  CpuFeatures cpu;
#if HWY_ARCH_X86_64
  const std::int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  if ((targets & HWY_AVX2) != 0) cpu.vectors = Vectors::avx2;
  if ((targets & HWY_AVX3) != 0) cpu.vectors = Vectors::avx512;
  cpu.avx_vnni = __builtin_cpu_supports("avxvnni") != 0;
  cpu.avx512_vnni = __builtin_cpu_supports("avx512vnni") != 0;
  cpu.amx = __builtin_cpu_supports("amx-tile") != 0 && __builtin_cpu_supports("amx-int8") != 0 &&
            __builtin_cpu_supports("amx-bf16") != 0;
#elif HWY_ARCH_ARM_A64
  constexpr std::uint64_t kDotProducts = 1 << 20;  // HWCAP_ASIMDDP
  constexpr std::uint64_t kI8mm = 1 << 13;         // HWCAP2_I8MM, which older headers lack
  if ((getauxval(AT_HWCAP) & kDotProducts) != 0)
    cpu.neon = (getauxval(AT_HWCAP2) & kI8mm) != 0 ? Neon::i8mm : Neon::dot;
#endif
  return cpu;
}

KernelSet activated(const KernelSet& kernels) {
#if HWY_ARCH_X86_64
  const std::int64_t narrower = kernels.vectors == Vectors::avx2 ? HWY_AVX2 : HWY_STATIC_TARGET;
  hwy::GetChosenTarget().Update(kernels.vectors == Vectors::avx512 ? HWY_AVX3 : narrower);
#endif
  return kernels;
}

KernelSet& chosen_kernels() {
  static KernelSet chosen = [] {
    const char* name = std::getenv("OMMAT_KERNELS");
    return activated(name != nullptr && *name != 0 ? kernel_support().named(name) : kernel_support().usable.front());
  }();
  return chosen;
}

}  // namespace

KernelSet KernelSupport::named(std::string_view name) const {
  if (name == kEmulatedAmx) return {kEmulatedAmx, usable.front().vectors, usable.front().vnni, Amx::emulated};
  if (const auto found = std::ranges::find(usable, name, &KernelSet::name); found != usable.end()) return *found;
  std::string known;
  for (const KernelSet& other : usable) known += fmt::format("{}{}", known.empty() ? "" : ", ", other.name);
  if (amx_problem && name == kKernelSets.front().name) {
    throw bad_input("the kernels named '{}' cannot run: {}; choose among {}", name, *amx_problem, known);
  }
  throw bad_input("this CPU has no kernels named '{}'; choose among {}", name, known);
}

KernelSupport kernel_support(const CpuFeatures& cpu,
                             const std::function<std::optional<std::string>(const KernelSet&)>& try_amx) {
  KernelSupport support;
  for (const KernelSet& set : kKernelSets) {
    const bool has_vnni = set.vectors == Vectors::avx512 ? cpu.avx512_vnni : cpu.avx_vnni;
    if (set.vectors > cpu.vectors || set.neon > cpu.neon || (set.vnni && !has_vnni)) continue;
    if (set.amx == Amx::hardware) {
      if (!cpu.amx) continue;
      support.amx_problem = try_amx(set);
      if (support.amx_problem) continue;
    }
    support.usable.push_back(set);
  }
  return support;
}

const KernelSupport& kernel_support() {
  static const KernelSupport support = kernel_support(detect_features(), start_amx);
  return support;
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const KernelSet& set : kernel_support().usable) names.emplace_back(set.name);
  return names;
}

const KernelSet& kernels_in_use() { return chosen_kernels(); }

void use_instruction_set(std::string_view name) {
  KernelSet& chosen = chosen_kernels();
  chosen = activated(kernel_support().named(name));
}

}  // namespace ommat
