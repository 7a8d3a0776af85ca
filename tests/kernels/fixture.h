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

// A suite that runs once for each instruction set of this CPU.
class OnEachInstructionSet : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { use_instruction_set(GetParam()); }

  Random random{1};
  Compute one{1};
  Compute three{3};
};

inline std::string name_of_set(const ::testing::TestParamInfo<std::string>& set) {
  std::string name = set.param;
  std::ranges::replace(name, '-', '_');
  return name;
}

#define OMMAT_INSTANTIATE(Suite) INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(instruction_sets()), name_of_set)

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
