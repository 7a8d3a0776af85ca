#include "kernels/attention.h"

#include <array>
#include <numeric>

#include "base/error.h"
#include "kernels/fixture.h"
#include "kernels/paged_attention.h"

namespace ommat::testing {
namespace {

using Attention = OnEachInstructionSet;
OMMAT_INSTANTIATE(Attention);

// softmax(q K' / sqrt(size)) V
std::vector<double> attend_plainly(const float* query, ConstMatrix keys, ConstMatrix values) {
  std::vector<double> weights;
  weights.reserve(keys.rows);
  for (std::size_t r = 0; r < keys.rows; ++r) {
    weights.push_back(dot(query, keys.row(r), keys.cols) / std::sqrt(static_cast<double>(keys.cols)));
  }
  const double peak = std::ranges::max(weights);
  double total = 0;
  for (double& weight : weights) total += weight = std::exp(weight - peak);
  std::vector<double> out(values.cols);
  for (std::size_t i = 0; i < values.rows * values.cols; ++i) {
    out[i % values.cols] += weights[i / values.cols] / total * values.row(i / values.cols)[i % values.cols];
  }
  return out;
}

// The definition is slow, so of many rows it checks every seventh, which meets each place in a tile.
constexpr std::size_t stride_for(std::size_t rows) { return rows > 100 ? 7 : 1; }

// Values are within 2. Sixteen-bit integers keep about three decimals of the scores and of them.
constexpr std::array kPrecisions = {std::pair{Precision::f32, 5e-6}, std::pair{Precision::fast, 4e-3}};

TEST_P(Attention, OverAllRowsEqualsTheDefinition) {
  for (const auto& [rows, heads, size] : std::vector<std::array<std::size_t, 3>>{
           {1, 1, 1}, {7, 2, 5}, {8, 2, 5}, {64, 2, 64}, {101, 3, 72}, {102, 1, 72}, {600, 1, 16}, {601, 1, 16}}) {
    Values qkv = noise(random, rows, 3 * heads * size, 2);
    for (auto [precision, tolerance] : kPrecisions) {
      const Scores scores = rows % 2 == 0 ? Scores::usual : Scores::large;
      // In bytes or bfloat16, a score is off by about 1/127, and so is each weight by that share.
      const bool has_eight_bits = one.kernels().has_byte_dots() || one.kernels().amx != Amx::none;
      if (precision == Precision::fast && scores == Scores::usual && has_eight_bits) tolerance = 2e-2;
      Values out{rows, heads * size};
      Values alone = out;
      attend_all(three, qkv.view(), heads, precision, out.view(), 0, heads, scores);
      attend_all(one, qkv.view(), heads, precision, alone.view(), 0, heads, scores);
      ASSERT_EQ(out.all, alone.all);
      for (std::size_t i = 0; i < rows * heads; i += stride_for(rows)) {
        const auto part = [&](std::size_t n) { return qkv.view().col_range((n * heads + i % heads) * size, size); };
        const std::vector<double> wanted = attend_plainly(part(0).row(i / heads), part(1), part(2));
        for (std::size_t c = 0; c < size; ++c)
          ASSERT_NEAR(out.all[i * size + c], wanted[c], tolerance) << rows << " rows";
      }
    }
  }
}

TEST_P(Attention, HugeScoresPickOneRow) {
  Values qkv{2, 3, {1000, 1000, 7, -1000, -1000, 9}};
  Values out{2, 1};
  attend_all(one, qkv.view(), 1, Precision::f32, out.view());
  EXPECT_EQ(out.all, (std::vector<float>{7, 9}));
}

// The keys that count lie in the last block for some queries and in the first for the others.
TEST_P(Attention, BlocksOfKeysJoinWhicheverHoldsThePeak) {
  constexpr std::size_t kRows = 700;
  Values qkv{kRows, 3};
  for (std::size_t r = 0; r < kRows; ++r) {
    qkv.at(r, 0) = r % 2 == 0 ? 30 : -30;
    qkv.at(r, 1) = r == 0 ? -1 : static_cast<float>(r + 1 == kRows);
    qkv.at(r, 2) = static_cast<float>(r) / (kRows - 1);
  }
  for (const Precision precision : {Precision::f32, Precision::fast}) {
    Values out{kRows, 1};
    attend_all(three, qkv.view(), 1, precision, out.view());
    for (std::size_t r = 0; r < kRows; ++r) ASSERT_NEAR(out.all[r], r % 2 == 0 ? 1 : 0, 1e-5) << r;
  }
}

// Channel 0 moves all the scores of a row alike, which changes no softmax. It does take some out of a float's range.
TEST_P(Attention, ScoresFarFromZeroGiveTheSameWeights) {
  constexpr std::size_t kRows = 300;
  constexpr std::size_t kSize = 16;
  for (const float shift : {-5000.0F, -120.0F, -80.0F, -50.0F, 45.0F, 60.0F, 85.0F, 120.0F, 5000.0F}) {
    Values qkv = noise(random, kRows, 3 * kSize, 2);
    for (std::size_t r = 0; r < kRows; ++r) {
      qkv.at(r, 0) = r % 49 == 0 ? 4 : 0;
      qkv.at(r, kSize) = shift;
    }
    Values out{kRows, kSize};
    attend_all(one, qkv.view(), 1, Precision::fast, out.view());
    const auto part = [&](std::size_t n) { return qkv.view().col_range(n * kSize, kSize); };
    for (std::size_t r = 0; r < kRows; r += 7) {
      const std::vector<double> wanted = attend_plainly(part(0).row(r), part(1), part(2));
      for (std::size_t c = 0; c < kSize; ++c) ASSERT_NEAR(out.at(r, c), wanted[c], 2e-2) << shift << " in row " << r;
    }
  }
}

// Two keys with values of 1 and 0 give the logistic function of their scores' difference, whose slope is at most 1/4.
TEST_P(Attention, WeightsAreWithinOnePercent) {
  for (int step = -200; step <= 200; ++step) {
    const float difference = static_cast<float>(step) / 64;
    Values qkv{2, 3, {difference, 1, 1, 0, 0, 0}};
    Values out{2, 1};
    attend_all(one, qkv.view(), 1, Precision::fast, out.view());
    // Rounding the query to bfloat16 adds up to 0.001.
    ASSERT_NEAR(out.all[0], 1 / (1 + std::exp(-difference)), 0.01 / 4 + 0.001) << difference;
  }
}

TEST_P(Attention, RefusesAHeadPastTheLast) {
  Values qkv{2, 12};
  Values out{2, 4};
  EXPECT_THROW(attend_all(one, qkv.view(), 2, Precision::fast, out.view(), 2), Error);
  EXPECT_NO_THROW(attend_all(one, qkv.view(), 2, Precision::fast, out.view(), 1));
}

// A prompt on shuffled pages.
struct Prompt {
  std::size_t head_size;
  Values queries, keys, values;
  std::size_t window = SIZE_MAX;

  [[nodiscard]] std::size_t first_seen_by(std::size_t row) const { return row + 1 - std::min(window, row + 1); }

  // Also checks that prefill on several threads gives the bits of decoding.
  Values attend(Precision precision) {
    Random random(2);
    std::vector<Page> pages(queries.rows + 3);
    std::iota(pages.begin(), pages.end(), 0);
    for (std::size_t i = 1; i < pages.size(); ++i) std::swap(pages[i], pages[random.below(i + 1)]);
    const KvMemory memory({.layers = {{3, 40}, {keys.cols / head_size, head_size}}, .precision = precision},
                          pages.size());
    Values others = noise(random, 1, std::size_t{3} * 40, 1000);
    Compute one(1);
    std::vector<Context> contexts;
    std::vector<std::size_t> firsts;
    Values decoded{queries.rows, queries.cols};
    for (std::size_t r = 0; r < queries.rows; ++r) {
      store_kv(memory, 1, pages[r], {&keys.at(r, 0), keys.cols}, {&values.at(r, 0), values.cols});
      store_kv(memory, 0, pages[r], others.all, others.all);
      firsts.push_back(first_seen_by(r));
      contexts.emplace_back(&pages[firsts[r]], r + 1 - firsts[r]);
      attend_pages(one, queries.view().row_range(r, 1), {&contexts[r], 1}, memory, 1, decoded.view().row_range(r, 1),
                   {&firsts[r], 1});
    }
    Compute three(3);
    Values out{queries.rows, queries.cols};
    attend_pages(three, queries.view(), contexts, memory, 1, out.view(), firsts);
    EXPECT_TRUE(out.all == decoded.all);
    // A few rows at a time, as drafted tokens come, go through the decoding kernel together.
    for (std::size_t r = 0; window != SIZE_MAX && r + 3 <= queries.rows; r += 3) {
      attend_pages(one, queries.view().row_range(r, 3), {&contexts[r], 3}, memory, 1, decoded.view().row_range(r, 3),
                   {&firsts[r], 3});
    }
    EXPECT_TRUE(out.all == decoded.all);
    return out;
  }

  // The largest difference from the definition, or NaN.
  double error(Precision precision) {
    const Values out = attend(precision);
    const std::size_t heads = queries.cols / head_size;
    double worst = 0;
    for (std::size_t i = 0; i < queries.rows * heads; i += stride_for(queries.rows)) {
      const std::size_t column = i % heads / (queries.cols / keys.cols) * head_size;
      const auto seen = [&](Values& all) {
        const std::size_t first = first_seen_by(i / heads);
        return all.view().row_range(first, i / heads + 1 - first).col_range(column, head_size);
      };
      const std::vector<double> wanted = attend_plainly(&queries.all[i * head_size], seen(keys), seen(values));
      for (std::size_t c = 0; c < head_size; ++c) {
        const double difference = std::abs(out.all[i * head_size + c] - wanted[c]);
        if (std::isnan(difference)) return difference;
        worst = std::max(worst, difference);
      }
    }
    return worst;
  }
};

Prompt noisy_prompt(Random& random, std::size_t rows, std::size_t kv_heads, std::size_t group, std::size_t size) {
  return {size, noise(random, rows, kv_heads * group * size, 2), noise(random, rows, kv_heads * size, 2),
          noise(random, rows, kv_heads * size, 2)};
}

TEST_P(Attention, OverPagesEqualsTheDefinitionAndIsBatchInvariant) {
  const std::vector<std::array<std::size_t, 4>> shapes = {{1, 1, 1, 2},   {9, 2, 2, 10},   {37, 3, 3, 64},
                                                          {21, 1, 7, 80}, {300, 1, 3, 64}, {257, 2, 1, 16}};
  for (const auto& [rows, kv_heads, group, size] : shapes) {
    Prompt prompt = noisy_prompt(random, rows, kv_heads, group, size);
    for (const auto& [precision, tolerance] : kPrecisions) EXPECT_LT(prompt.error(precision), tolerance) << rows;
  }
}

TEST_P(Attention, OverWindowsEqualsTheDefinitionAndIsBatchInvariant) {
  for (const auto& [rows, window, group] :
       std::vector<std::array<std::size_t, 3>>{{9, 1, 2}, {140, 5, 3}, {270, 131, 1}}) {
    Prompt prompt = noisy_prompt(random, rows, 1, group, 16);
    prompt.window = window;
    for (const auto& [precision, tolerance] : kPrecisions) EXPECT_LT(prompt.error(precision), tolerance) << window;
  }
}

TEST(StoreKv, RefusesAnotherWidth) {
  const KvMemory memory({.layers = {{2, 4}}}, 1);
  const std::vector<float> whole(8);
  const std::vector<float> one_head(4);
  EXPECT_THROW(store_kv(memory, 0, 0, one_head, one_head), Error);
  EXPECT_THROW(store_kv(memory, 0, 0, whole, one_head), Error);
  EXPECT_NO_THROW(store_kv(memory, 0, 0, whole, whole));
}

// As in real models: the first token takes most of the weight but has almost no value, and one channel of the keys is
// far larger than the rest.
TEST_P(Attention, OverPagesBearsSinksAndOutliers) {
  Prompt prompt = noisy_prompt(random, 300, 1, 1, 64);
  for (std::size_t r = 0; r < prompt.keys.rows; ++r) {
    prompt.queries.at(r, 9) = 1;
    prompt.keys.at(r, 9) += r == 0 ? 120 : 60;
  }
  for (std::size_t c = 0; c < 64; ++c) prompt.values.at(0, c) /= 1000;
  EXPECT_LT(prompt.error(Precision::fast), 4e-3);
}

// Equal weights on equal values make the largest sums that a block can have.
TEST_P(Attention, OverPagesKeepsValuesOfAnySize) {
  for (const float value : {0.0F, 1e-12F, 4094.0F / 4096, 1.0F, -4094.0F, 1e12F}) {
    Prompt prompt{8, {300, 8}, {300, 8}, {300, 8}};
    std::ranges::fill(prompt.values.all, value);
    EXPECT_LE(prompt.error(Precision::fast), 2e-3 * std::abs(value) + 1e-28) << value;
  }
}

}  // namespace
}  // namespace ommat::testing
