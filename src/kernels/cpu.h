#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/kernel_set.h"

namespace ommat {

struct CpuFeatures {
  Vectors vectors = Vectors::portable;  // the widest
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool amx = false;  // for both int8 and bfloat16
  Neon neon = Neon::none;
};

// Which kernels can run on a machine.
struct KernelSupport {
  std::vector<KernelSet> usable;           // best first
  std::optional<std::string> amx_problem;  // why AMX is not among them, though the CPU has it

  // Throws if there is none of that name.
  [[nodiscard]] KernelSet named(std::string_view name) const;
};

// `try_amx` is called only if the CPU has AMX, and returns what is wrong with it, if anything.
KernelSupport kernel_support(const CpuFeatures& cpu,
                             const std::function<std::optional<std::string>(const KernelSet&)>& try_amx);

// This machine's. The first call asks the operating system for AMX, and checks its results.
const KernelSupport& kernel_support();

// The names of this machine's usable kernels, best first.
std::vector<std::string> instruction_sets();

// At first those that OMMAT_KERNELS names, or else the best.
const KernelSet& kernels_in_use();

// Weights are packed for one instruction set, so choose before making a Compute or loading a model.
void use_instruction_set(std::string_view name);

}  // namespace ommat
