#include <bit>
#include <cstring>

#include "base/error.h"
#include "kernels/fixture.h"
#include "kernels/log_sum_exp.h"
#include "kernels/norm.h"
#include "kernels/rotary.h"

namespace ommat::testing {
namespace {

using Rows = OnEachInstructionSet;
OMMAT_INSTANTIATE(Rows);

TEST_P(Rows, LogSumExpEqualsItsDefinition) {
  for (const std::size_t size : {2, 7, 64, 49'281}) {
    Values logits = noise(random, 1, size, 20);
    logits.all[0] = -std::numeric_limits<float>::infinity();
    double sum = 0;
    for (float& logit : logits.all) sum += std::exp((logit -= 200) + 200.0);
    EXPECT_NEAR(vector_log_sum_exp(logits.all), std::log(sum) - 200, 1e-6) << size;
    logits.all[size / 2] = std::nanf("");
    EXPECT_TRUE(std::isnan(vector_log_sum_exp(logits.all)));
  }
}

TEST_P(Rows, NormsEqualTheirDefinitions) {
  for (const std::size_t size : {1, 3, 16, 65, 768}) {
    Values x = noise(random, 35, size);
    for (float& value : x.all) value += 3;
    const LayerNorm norm{noise(random, 1, size).all, noise(random, 1, size).all, 0.01F};
    Values layer{x.rows, size};
    Values rms{x.rows, size};
    layer_norm(three, x.view(), norm, layer.view());
    rms_norm(three, x.view(), {norm.gain, norm.epsilon}, rms.view());
    const std::vector<float> ones(size, 1);
    for (std::size_t r = 0; r < x.rows; ++r) {
      const double mean = dot(&x.at(r, 0), ones.data(), size) / static_cast<double>(size);
      const double square = dot(&x.at(r, 0), &x.at(r, 0), size) / static_cast<double>(size);
      for (std::size_t c = 0; c < size; ++c) {
        const double centred = (x.at(r, c) - mean) / std::sqrt(square - mean * mean + 0.01);
        ASSERT_NEAR(layer.at(r, c), centred * norm.gain[c] + norm.bias[c], 1e-5);
        ASSERT_NEAR(rms.at(r, c), x.at(r, c) / std::sqrt(square + 0.01) * norm.gain[c], 1e-6);
      }
    }
  }
}

TEST_P(Rows, EveryFiniteHalfWidensExactlyFromAnOddAddress) {
  constexpr std::size_t kCount = 2 * 0x7C00 - 1;
  std::vector<std::uint8_t> bytes(1 + 2 * kCount);
  const auto bits_of = [](std::size_t i) { return static_cast<std::uint16_t>(i / 2 | (i % 2) << 15); };
  for (std::size_t i = 0; i < kCount; ++i) {
    const std::uint16_t bits = bits_of(i);
    std::memcpy(&bytes[1 + 2 * i], &bits, 2);
  }
  const std::vector<float> f16 = Tensor{NumberType::f16, &bytes[1], 1, kCount}.to_floats();
  const std::vector<float> bf16 = Tensor{NumberType::bf16, &bytes[1], 1, kCount}.to_floats();
  for (std::size_t i = 0; i < kCount; ++i) {
    const int exponent = static_cast<int>(i / 2 >> 10);
    const double size = std::ldexp(i / 2 % 1024 + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    ASSERT_EQ(f16[i], i % 2 == 0 ? size : -size);
    ASSERT_EQ(std::bit_cast<std::uint32_t>(bf16[i]), std::uint32_t{bits_of(i)} << 16);
  }
}

TEST_P(Rows, RefuseAShortBiasAndARowPastTheLast) {
  Values x{2, 3};
  EXPECT_THROW(layer_norm(one, x.view(), {{1, 1, 1}, {0, 0}, 1}, x.view()), Error);
  EXPECT_NO_THROW(layer_norm(one, x.view(), {{1, 1, 1}, {0, 0, 0}, 1}, x.view()));
  float row[3];
  EXPECT_THROW(x.tensor().read_row(2, row), Error);
  EXPECT_NO_THROW(x.tensor().read_row(1, row));
}

TEST(Rotary, TurnsEachPairByItsOwnAngle) {
  const std::vector<float> frequencies = {1, 0.125};
  std::vector<float> angles(4);
  rotary_angles(frequencies, 4, angles);
  std::vector<float> heads = {1, 0, 0, 2, 0, 3, 0, 0};
  rotate_heads(heads, angles);
  const std::vector<double> wanted = {std::cos(4), -2 * std::sin(0.5), std::sin(4), 2 * std::cos(0.5),
                                      0,           3 * std::cos(0.5),  0,           3 * std::sin(0.5)};
  for (std::size_t i = 0; i < heads.size(); ++i) EXPECT_NEAR(heads[i], wanted[i], 1e-6);
}

}  // namespace
}  // namespace ommat::testing
