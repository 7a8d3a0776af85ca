#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/kernel_set.h"

namespace ommat {

// What a kernel that can use AMX makes of a small, fixed input.
struct KernelSample {
  std::string_view kernel;
  float tolerance = 0;  // between AMX and the vector kernels
  std::vector<float> values;
};

std::vector<KernelSample> sample_kernels(const KernelSet& kernels);

// Names the first kernel whose results differ by more than its tolerance.
std::optional<std::string> first_mismatch(std::span<const KernelSample> amx, std::span<const KernelSample> vectors);

// Gets the operating system's permission to use AMX, and checks its results. Returns why it cannot be used, if so.
std::optional<std::string> start_amx(const KernelSet& kernels);

}  // namespace ommat
