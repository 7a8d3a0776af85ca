#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/random.h"
#include "kernels/compute.h"
#include "kernels/cpu.h"
#include "kernels/matrix.h"
#include "kernels/tensor.h"

namespace ommat::testing {

// A suite that runs once for each set of kernels.
class OnEachInstructionSet : public ::testing::TestWithParam<std::string> {
 protected:
  // Chooses the kernels before the pools are made, which keep that choice.
  static bool use_if_present(const std::string& name) {
    if (name != kEmulatedAmx && std::ranges::count(instruction_sets(), name) == 0) return false;
    use_instruction_set(name);
    return true;
  }

  void SetUp() override {
    if (!is_present_) GTEST_SKIP() << "this CPU lacks " << GetParam();
  }

 private:
  bool is_present_ = use_if_present(GetParam());

 protected:
  Random random{1};
  Compute one{1};
  Compute three{3};
};

inline std::vector<std::string> all_kernel_names() {
  std::vector<std::string> names = {std::string(kEmulatedAmx)};
  for (const KernelSet& set : kKernelSets) names.emplace_back(set.name);
  return names;
}

inline std::string name_of_set(const ::testing::TestParamInfo<std::string>& set) {
  std::string name = set.param;
  std::ranges::replace(name, '-', '_');
  return name;
}

#define OMMAT_INSTANTIATE(Suite) INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(all_kernel_names()), name_of_set)

// A matrix with no slack after it, so that the address sanitizer sees a kernel that overruns.
struct Values {
  std::size_t rows;
  std::size_t cols;
  std::vector<float> all = std::vector<float>(rows * cols);

  Matrix view() { return {all.data(), rows, cols}; }
  float& at(std::size_t row, std::size_t col) { return all[row * cols + col]; }
  [[nodiscard]] Tensor tensor() const {
    return {NumberType::f32, reinterpret_cast<const std::uint8_t*>(all.data()), rows, cols};
  }
};

inline Values noise(Random& random, std::size_t rows, std::size_t cols, double peak = 1) {
  Values values{rows, cols};
  for (float& value : values.all) value = static_cast<float>((2 * random.unit() - 1) * peak);
  return values;
}

inline double dot(const float* a, const float* b, std::size_t size) {
  double sum = 0;
  for (std::size_t i = 0; i < size; ++i) sum += double{a[i]} * b[i];
  return sum;
}

}  // namespace ommat::testing
