#include "kernels/linear.h"

#include <array>
#include <bit>
#include <numbers>

#include "base/error.h"
#include "kernels/fixture.h"

namespace ommat::testing {
namespace {

using Linear = OnEachInstructionSet;
OMMAT_INSTANTIATE(Linear);

constexpr std::array kFormats = {WeightFormat::f32,          WeightFormat::f16,          WeightFormat::int16,
                                 WeightFormat::grouped_int8, WeightFormat::grouped_int4, WeightFormat::int8,
                                 WeightFormat::bounded_int8};
constexpr std::array kByteFormats = {WeightFormat::int8, WeightFormat::bounded_int8};

// Values within 1 are off by up to half a step, at random, so a sum of n products is off by about step x sqrt(n) / 6
// for each rounded side. This allows some six times that.
double tolerance(WeightFormat format, std::size_t inputs) {
  const double root = std::sqrt(static_cast<double>(inputs));
  if (format == WeightFormat::f32) return 2e-7 * root * root + 1e-6;
  if (format == WeightFormat::f16) return 0x1p-11 * root;
  if (format == WeightFormat::int16) return 1.5 * (root / 32000) * root + 1e-4;
  if (format == WeightFormat::grouped_int4) return 0.16 * root;
  if (format == WeightFormat::grouped_int8) return 1.1 / 127 * root;
  return 2.7 / 127 * root;  // rotated, the values are normal, and their peak is some 1.8 times as high
}

Weights pack(Compute& compute, Arena& arena, WeightFormat format, const Values& weight,
             Columns columns = Columns::unchanged) {
  const LayerTensors layer{weight.tensor()};
  return pack_weights(compute, arena, format, {&layer, 1}, Join::side_by_side, columns);
}

TEST_P(Linear, EqualsTheDefinitionAtRaggedSizes) {
  const std::vector<std::array<std::size_t, 3>> sizes = {{1, 1, 1},    {2, 3, 5},    {3, 31, 17},
                                                         {4, 64, 32},  {5, 65, 33},  {6, 200, 7},
                                                         {7, 129, 70}, {13, 96, 48}, {97, 1100, 41}};
  for (const WeightFormat format : kFormats) {
    for (const auto& [rows, inputs, outputs] : sizes) {
      Values x = noise(random, rows, inputs);
      Values first = noise(random, outputs, inputs);
      Values second = noise(random, 3, inputs);
      Values bias = noise(random, 1, outputs);
      Arena arena;
      const std::vector<LayerTensors> layers = {{first.tensor(), bias.tensor()}, {second.tensor()}};
      Values out = noise(random, rows, outputs + 3);
      Values before = out;
      linear(three, x.view(), pack_weights(three, arena, format, layers), out.view(), Finish::add);

      for (std::size_t r = 0; r < rows; ++r) {
        for (std::size_t c = 0; c < out.cols; ++c) {
          const double wanted = c < outputs ? dot(&x.at(r, 0), &first.at(c, 0), inputs) + bias.at(0, c)
                                            : dot(&x.at(r, 0), &second.at(c - outputs, 0), inputs);
          ASSERT_NEAR(out.at(r, c), before.at(r, c) + wanted, tolerance(format, inputs))
              << "format " << static_cast<int>(format) << ", " << rows << " x " << inputs << " x " << outputs;
        }
      }
    }
  }
}

// A layer of one input of weight 1 passes its input through, which leaves the activation alone to be judged.
TEST_P(Linear, ActivationsEqualTheirDefinitions) {
  Values x = noise(random, 4000, 1, 12);
  for (std::size_t r = 0; r < 8; ++r)
    x.at(r, 0) = std::array{0.0F, 1e-20F, -1e-20F, 90.0F, -90.0F, 1e6F, -1e6F, 1e15F}[r];
  const Values ones{11, 1, std::vector<float>(11, 1)};
  const Values halves{11, 1, std::vector<float>(11, 0.5)};
  for (const auto& [format, relative] : {std::pair{WeightFormat::f32, 5e-7}, {WeightFormat::int16, 1e-4}}) {
    Arena arena;
    Values gelu{x.rows, 11};
    Values swiglu{x.rows, 11};
    linear(one, x.view(), pack(one, arena, format, ones), gelu.view(), Finish::gelu_tanh);
    const std::vector<LayerTensors> pair = {{ones.tensor()}, {halves.tensor()}};
    linear(one, x.view(), pack_weights(one, arena, format, pair, Join::swiglu), swiglu.view());
    for (std::size_t i = 0; i < gelu.all.size(); ++i) {
      const double v = x.all[i / 11];
      const double inner = std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v);
      ASSERT_NEAR(gelu.all[i], v * (1 + std::tanh(inner)) / 2, relative * std::abs(v)) << v;
      ASSERT_NEAR(swiglu.all[i], v / (1 + std::exp(-v)) * v / 2, relative * v * v + 1e-37) << v;
    }
  }
}

TEST_P(Linear, SwigluPairsEachGateWithItsOwnOutput) {
  Values x = noise(random, 3, 20);
  Values gate = noise(random, 37, 20);
  Values up = noise(random, 37, 20);
  Values up_bias = noise(random, 1, 37);
  Arena arena;
  const std::vector<LayerTensors> pair = {{gate.tensor()}, {up.tensor(), up_bias.tensor()}};
  Values out{3, 37};
  linear(one, x.view(), pack_weights(one, arena, WeightFormat::f32, pair, Join::swiglu), out.view());
  for (std::size_t i = 0; i < out.all.size(); ++i) {
    const double g = dot(&x.at(i / 37, 0), &gate.at(i % 37, 0), 20);
    const double u = dot(&x.at(i / 37, 0), &up.at(i % 37, 0), 20) + up_bias.all[i % 37];
    ASSERT_NEAR(out.all[i], g / (1 + std::exp(-g)) * u, 1e-5);
  }
}

TEST_P(Linear, ClampsBothSidesAndMultipliesIntoItsOutput) {
  Values x = noise(random, 19, 37);
  Values weight = noise(random, 41, 37);
  Values out = noise(random, 19, 41);
  Values before = out;
  Arena arena;
  Weights weights = pack(one, arena, WeightFormat::f32, weight);
  weights.input_bounds = {-0.25F, 0.5F};
  weights.output_bounds = {-1, 0.75F};
  linear(three, x.view(), weights, out.view(), Finish::multiply);
  for (float& value : x.all) value = std::clamp(value, -0.25F, 0.5F);
  for (std::size_t i = 0; i < out.all.size(); ++i) {
    const double product = dot(&x.at(i / 41, 0), &weight.at(i % 41, 0), 37);
    ASSERT_NEAR(out.all[i], before.all[i] * std::clamp(product, -1.0, 0.75), 1e-5);
  }
}

// Sixteen even levels under a group's peak, as in llama.cpp's Q4_0, are the mark to beat.
TEST_P(Linear, FourBitWeightsAreCloserThanEvenLevels) {
  constexpr std::size_t kSide = 256;
  Values weight{kSide, kSide};
  for (int i = 0; i < 6; ++i)
    std::ranges::transform(weight.all, noise(random, kSide, kSide).all, weight.all.begin(), std::plus());
  Values identity{kSide, kSide};
  for (std::size_t i = 0; i < kSide; ++i) identity.at(i, i) = 1;
  Arena arena;
  Values kept{kSide, kSide};
  linear(one, identity.view(), pack(one, arena, WeightFormat::grouped_int4, weight), kept.view());

  double ours = 0;
  double even = 0;
  for (std::size_t i = 0; i < weight.all.size(); ++i) {
    const auto group = std::span(weight.all).subspan(i / 32 * 32, 32);
    const double step = std::ranges::max(group, {}, [](float value) { return std::abs(value); }) / -8.0;
    even += std::pow(std::min(7.0, std::round(weight.all[i] / step)) * step - weight.all[i], 2);
    ours += std::pow(kept.at(i % kSide, i / kSide) - weight.all[i], 2);
  }
  EXPECT_LT(ours, 0.85 * even);
}

// Equal signs and sizes give the largest sum that rows of a given length can.
TEST_P(Linear, CannotOverflow) {
  for (const WeightFormat format : kFormats) {
    for (const std::size_t inputs : {1, 4, 768, 65'536, 262'144}) {
      Values x{2, inputs, std::vector<float>(2 * inputs, -3)};
      std::fill_n(&x.at(1, 0), inputs, 0.0F);
      const Values weight{1, inputs, std::vector<float>(inputs, -5)};
      Arena arena;
      Values out{2, 1};
      linear(one, x.view(), pack(one, arena, format, weight), out.view());
      EXPECT_NEAR(out.all[0] / (15 * static_cast<double>(inputs)), 1, format == WeightFormat::grouped_int4 ? 0.1 : 0.02)
          << inputs;
      EXPECT_EQ(out.all[1], 0);
    }
  }
}

// A Hadamard matrix's rows times its signs, which the byte formats rotate back into any values that a test wants.
std::vector<float> unrotated(const std::vector<float>& wanted) {
  std::vector<float> values(wanted.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    for (std::size_t j = 0; j < 64; ++j) {
      const int flips = std::popcount(i % 64 & j) + std::popcount(i % 64 & i % 64 >> 3);
      values[i] += wanted[i / 64 * 64 + j] * (flips % 2 == 0 ? 1.0F : -1.0F) / 8;
    }
  }
  return values;
}

// A row times itself or its negative reaches each limit in turn: of one value, a pair, a group, and the whole sum.
TEST_P(Linear, BytesNeitherSaturateNorWrap) {
  for (const WeightFormat format : kByteFormats) {
    for (const std::size_t inputs : {std::size_t{64}, std::size_t{3072}, kMaxByteInputs}) {
      for (const std::size_t filled : {1, 2, 6, 10, 32}) {
        std::vector<float> wanted(64);
        for (std::size_t i = 0; i < 64; ++i) wanted[i] = i % 32 < filled ? 1 : 0;
        const std::vector<float> chunk = unrotated(wanted);
        Values x{1, inputs};
        for (std::size_t i = 0; i < inputs; i += 64) std::ranges::copy(chunk, &x.all[i]);
        Values weight{2, inputs};
        for (std::size_t i = 0; i < inputs; ++i) weight.at(1, i) = -(weight.at(0, i) = x.all[i]);
        Arena arena;
        Values out{1, 2};
        linear(one, x.view(), pack(one, arena, format, weight), out.view());
        const double product = dot(x.all.data(), x.all.data(), inputs);
        EXPECT_NEAR(out.all[0] / product, 1, 0.03) << inputs << " inputs, " << filled << " of each 32";
        EXPECT_NEAR(out.all[1] / product, -1, 0.03) << inputs << " inputs, " << filled << " of each 32";
      }
    }
  }
}

// With one scale a row and no rotation, each small input would be off by up to 1/254 of the large one.
TEST_P(Linear, BytesBearAnOutlier) {
  constexpr std::size_t kInputs = 768;
  constexpr float kOutlier = 200;
  Values x = noise(random, 16, kInputs);
  for (std::size_t r = 0; r < x.rows; ++r) x.at(r, 70) = kOutlier;
  Values weight = noise(random, 64, kInputs);
  const double unrotated_error = kOutlier / 127 * std::sqrt(kInputs) / 6;
  for (const WeightFormat format : kByteFormats) {
    Arena arena;
    Values out{x.rows, weight.rows};
    linear(one, x.view(), pack(one, arena, format, weight), out.view());
    double squares = 0;
    for (std::size_t i = 0; i < out.all.size(); ++i) {
      squares += std::pow(out.all[i] - dot(&x.at(i / out.cols, 0), &weight.at(i % out.cols, 0), kInputs), 2);
    }
    EXPECT_LT(std::sqrt(squares / static_cast<double>(out.all.size())), unrotated_error / 4);
  }
}

// How a channel's size is split between its input and its weights changes no product, so it must not change the error.
TEST_P(Linear, BalancedColumnsBearAnySplitOfTheirScale) {
  constexpr std::size_t kInputs = 130;
  Values x = noise(random, 5, kInputs);
  Values weight = noise(random, 70, kInputs);
  for (const auto& [channel, factor] : {std::pair{3, 1000.0F}, {70, 20.0F}, {129, 0.002F}}) {
    for (std::size_t r = 0; r < x.rows; ++r) x.at(r, channel) *= factor;
    for (std::size_t r = 0; r < weight.rows; ++r) weight.at(r, channel) /= factor;
  }
  for (const WeightFormat format : kFormats) {
    Arena arena;
    Values out{x.rows, weight.rows};
    Values alone = out;
    linear(one, x.view(), pack(three, arena, format, weight, Columns::balanced), out.view());
    linear(one, x.view(), pack(one, arena, format, weight, Columns::balanced), alone.view());
    ASSERT_EQ(out.all, alone.all);
    for (std::size_t i = 0; i < out.all.size(); ++i) {
      ASSERT_NEAR(out.all[i], dot(&x.at(i / out.cols, 0), &weight.at(i % out.cols, 0), kInputs),
                  tolerance(format, kInputs))
          << "format " << static_cast<int>(format);
    }
  }
}

// A sample of the rows would take this column for one of zeros, and raising it would ruin the one row that uses it.
TEST_P(Linear, BalancingSeesAColumnsOnlyWeight) {
  Values x = noise(random, 1, 64);
  Values weight = noise(random, 130, 64);
  for (std::size_t r = 0; r < weight.rows; ++r) weight.at(r, 9) = r == 1 ? 1 : 0;
  Arena arena;
  Values out{1, weight.rows};
  linear(one, x.view(), pack(one, arena, WeightFormat::grouped_int8, weight, Columns::balanced), out.view());
  EXPECT_NEAR(out.all[1], dot(x.all.data(), &weight.at(1, 0), 64), tolerance(WeightFormat::grouped_int8, 64));
}

TEST_P(Linear, HalvesGiveTheBitsOfFloatsForSixteenBitWeights) {
  Values x = noise(random, 7, 100);
  // The bits that bfloat16 and float16 keep, at sizes beyond float16's range too.
  for (const auto& [mask, peak] : {std::pair{0xFFFF'0000U, 1e-9}, {0xFFFF'0000U, 1e9}, {0xFFFF'E000U, 1.0}}) {
    Values weight = noise(random, 19, 100, peak);
    for (float& value : weight.all) value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & mask);
    Arena arena;
    Values halves{x.rows, weight.rows};
    Values floats = halves;
    linear(one, x.view(), pack(one, arena, WeightFormat::f16, weight), halves.view());
    linear(one, x.view(), pack(one, arena, WeightFormat::f32, weight), floats.view());
    EXPECT_EQ(halves.all, floats.all) << peak;
  }
}

// VNNI and Arm's dot products only form the same sums sooner.
TEST_P(Linear, DotProductsGiveThePlainKernelsBits) {
  Compute plain(1, {.vectors = one.kernels().vectors});
  Values x = noise(random, 31, 150);
  Values weight = noise(random, 21, 150);
  // The largest values that the high and low bytes must hold.
  x.at(0, 7) = weight.at(0, 7) = 1e6;
  x.at(1, 7) = weight.at(1, 7) = -1e6;
  for (const WeightFormat format : kFormats) {
    Arena arena;
    Values out{x.rows, weight.rows};
    Values wanted = out;
    linear(one, x.view(), pack(one, arena, format, weight), out.view());
    linear(plain, x.view(), pack(plain, arena, format, weight), wanted.view());
    EXPECT_TRUE(out.all == wanted.all) << "format " << static_cast<int>(format);
  }
}

TEST_P(Linear, RefusesShapesThatDoNotMatch) {
  Arena arena;
  const Weights weights = pack(one, arena, WeightFormat::f32, noise(random, 5, 7));
  const auto call = [&](Values x, Values out) { linear(one, x.view(), weights, out.view()); };
  EXPECT_THROW(call({2, 6}, {2, 5}), Error);
  EXPECT_THROW(call({2, 7}, {2, 4}), Error);
  EXPECT_THROW(call({2, 7}, {1, 5}), Error);
  EXPECT_NO_THROW(call({2, 7}, {2, 5}));
}

TEST_P(Linear, RefusesToJoinLayersThatDoNotMatch) {
  Arena arena;
  const Values first{5, 7};
  const auto join = [&](const Values& second, const Values& bias, Join how) {
    const std::vector<LayerTensors> layers = {{first.tensor()}, {second.tensor(), bias.tensor()}};
    pack_weights(one, arena, WeightFormat::f32, layers, how);
  };
  EXPECT_THROW(join({4, 6}, {1, 4}, Join::side_by_side), Error);
  EXPECT_THROW(join({4, 7}, {1, 3}, Join::side_by_side), Error);
  EXPECT_THROW(join({4, 7}, {1, 4}, Join::swiglu), Error);
  EXPECT_NO_THROW(join({4, 7}, {1, 4}, Join::side_by_side));
}

// A damaged checkpoint must not give answers that look sound.
TEST_P(Linear, KeepsANaN) {
  for (const WeightFormat format : kFormats) {
    Values x = noise(random, 16, 200);
    Values weight = noise(random, 2, 200);
    x.at(0, 3) = weight.at(1, 5) = std::nanf("");
    Arena arena;
    Values out{x.rows, 2};
    linear(one, x.view(), pack(one, arena, format, weight), out.view());
    EXPECT_TRUE(std::isnan(out.at(0, 0)) && std::isnan(out.at(1, 1))) << static_cast<int>(format);
    EXPECT_FALSE(std::isnan(out.at(1, 0)));
  }
}

// AMX takes the longer runs, so this also holds it to the vector kernels' bits.
TEST_P(Linear, IsBatchInvariant) {
  Values x = noise(random, 75, 150);
  x.at(4, 7) = 5000;
  const Values weight = noise(random, 75, 150);
  for (const WeightFormat format : kFormats) {
    Arena arena;
    const Weights weights = pack(three, arena, format, weight);
    Values together{x.rows, 75};
    linear(three, x.view(), weights, together.view());
    for (const std::size_t run : {1, 2, 3, 4, 5, 6, 7, 8, 11, 16, 33}) {
      Values apart{x.rows, 75};
      for (std::size_t r = 0; r < x.rows; r += run) {
        const std::size_t rows = std::min(run, x.rows - r);
        linear(one, x.view().row_range(r, rows), weights, apart.view().row_range(r, rows));
      }
      ASSERT_EQ(apart.all, together.all) << "runs of " << run;
    }
  }
}

// AMX overlaps each block with the next, in ways that follow the number of steps, blocks and panels.
TEST_P(Linear, ManyRowsHaveTheBitsOfOneAtAnyDepth) {
  for (const std::size_t inputs : {40, 128, 1100}) {
    Values x = noise(random, 49, inputs);
    const Values weight = noise(random, 100, inputs);
    for (const WeightFormat format : kFormats) {
      Arena arena;
      const Weights weights = pack(one, arena, format, weight);
      Values together{x.rows, weight.rows};
      Values apart = together;
      linear(one, x.view(), weights, together.view());
      for (std::size_t r = 0; r < x.rows; ++r)
        linear(one, x.view().row_range(r, 1), weights, apart.view().row_range(r, 1));
      ASSERT_EQ(apart.all, together.all) << inputs << " inputs in format " << static_cast<int>(format);
    }
  }
}

}  // namespace
}  // namespace ommat::testing
