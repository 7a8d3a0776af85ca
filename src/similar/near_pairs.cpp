#include "similar/near_pairs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/random.h"
#include "kernels/linear.h"

namespace ommat {
namespace {

constexpr std::size_t kCellRows = 1024;
constexpr std::size_t kProbedCells = 12;
constexpr std::size_t kTrainingRowsPerCell = 48;
constexpr int kTrainingRounds = 4;
constexpr std::size_t kRowsPerProduct = 1024;
constexpr float kProductError = 0.01F;  // of a cosine in 8 bits, at most

using Rows = std::vector<std::uint32_t>;

// The best few of the values that it is offered. Among equals, the first stay.
template <std::size_t kCount>
struct Nearest {
  explicit Nearest(float least) { scores.fill(least); }

  void offer(float score, std::uint32_t value) {
    if (!(score > scores.back())) return;
    std::size_t at = kCount - 1;
    for (; at > 0 && scores[at - 1] < score; --at) {
      scores[at] = scores[at - 1];
      values[at] = values[at - 1];
    }
    scores[at] = score;
    values[at] = value;
    count = std::min<std::uint32_t>(count + 1, kCount);
  }

  [[nodiscard]] std::span<const std::uint32_t> found() const { return {values.data(), count}; }

  std::array<float, kCount> scores{};
  std::array<std::uint32_t, kCount> values{};
  std::uint32_t count = 0;
};

void copy_as_floats(FixedVector vector, float* to) {
  std::ranges::transform(vector, to, [](std::int16_t value) { return static_cast<float>(value) * (1 / kFixedOne); });
}

std::vector<float> gather_rows(const VectorIndex& index, std::span<const std::uint32_t> rows) {
  std::vector<float> vectors(rows.size() * index.dimension());
  for (std::size_t i = 0; i < rows.size(); ++i) copy_as_floats(index.vector(rows[i]), &vectors[i * index.dimension()]);
  return vectors;
}

// Calls `visit(i, cosines)` on any thread, with the cosines of `rows[i]` to each of the `targets`.
template <typename Visit>
void for_each_cosines(Compute& compute, const VectorIndex& index, std::span<const std::uint32_t> rows,
                      std::span<const float> targets, const Visit& visit) {
  const std::size_t width = index.dimension();
  const std::size_t count = targets.size() / width;
  const LayerTensors layer{{NumberType::f32, reinterpret_cast<const std::uint8_t*>(targets.data()), count, width}};
  Arena arena;
  const Weights weights = pack_weights(compute, arena, quickest_format(compute.kernels()), {&layer, 1});
  compute.for_each_block(rows.size(), [&](Compute& own, std::size_t first, std::size_t size, Scratch& scratch) {
    const Matrix work = scratch.matrix(size, width + count);
    for (std::size_t i = 0; i < size; ++i) copy_as_floats(index.vector(rows[first + i]), work.row(i));
    linear(own, work.col_range(0, width), weights, work.col_range(width, count));
    for (std::size_t i = 0; i < size; ++i) visit(first + i, std::span<const float>(work.row(i) + width, count));
  });
}

// The rows that have each centre among their kCount nearest.
template <std::size_t kCount>
std::vector<Rows> rows_by_cell(Compute& compute, const VectorIndex& index, std::span<const std::uint32_t> rows,
                               std::span<const float> centres, const std::function<void()>& check_stop) {
  std::vector<Rows> cells(centres.size() / index.dimension());
  constexpr std::size_t kRowsPerPass = 64 * kRowsPerProduct;
  for (std::size_t first = 0; first < rows.size(); first += kRowsPerPass) {
    check_stop();
    const auto some = rows.subspan(first, std::min(kRowsPerPass, rows.size() - first));
    std::vector nearest(some.size(), Nearest<kCount>(-2));
    for_each_cosines(compute, index, some, centres, [&](std::size_t i, std::span<const float> cosines) {
      for (std::uint32_t cell = 0; cell < cosines.size(); ++cell) nearest[i].offer(cosines[cell], cell);
    });
    for (std::size_t i = 0; i < some.size(); ++i) {
      for (const std::uint32_t cell : nearest[i].found()) cells[cell].push_back(some[i]);
    }
  }
  return cells;
}

// Spherical k-means on a sample.
std::vector<float> train_centres(Compute& compute, const VectorIndex& index, const std::function<void()>& check_stop) {
  const std::size_t cells = index.rows() <= 2 * kProbedCells * kCellRows ? 1 : index.rows() / kCellRows;
  Random random(0);
  Rows sample(cells * kTrainingRowsPerCell);
  for (std::uint32_t& row : sample) row = static_cast<std::uint32_t>(random.below(index.rows()));
  std::vector<float> centres = gather_rows(index, std::span(sample).first(cells));
  for (int round = 0; round < kTrainingRounds; ++round) {
    float* centre = centres.data();
    for (const Rows& members : rows_by_cell<1>(compute, index, sample, centres, check_stop)) {
      const std::span sum(std::exchange(centre, centre + index.dimension()), index.dimension());
      // The old centre stays in the sum, where it counts for next to nothing, so an empty cell keeps it.
      for (const std::uint32_t row : members) std::ranges::transform(sum, index.vector(row), sum.begin(), std::plus());
      const float norm = std::sqrt(std::inner_product(sum.begin(), sum.end(), sum.begin(), 0.0F));
      for (float& value : sum) value /= norm;
    }
  }
  return centres;
}

Rows all_rows_of(const VectorIndex& index) {
  Rows rows(index.rows());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

}  // namespace

std::vector<NearPair> find_near_pairs(Compute& compute, const VectorIndex& queries, const VectorIndex& base,
                                      float least_cosine, const std::function<void(std::size_t)>& on_progress) {
  if (queries.rows() == 0 || base.rows() == 0) return {};
  const auto check_stop = [&] { on_progress(0); };
  const std::vector<float> centres = train_centres(compute, base, check_stop);
  const std::vector<Rows> members = rows_by_cell<1>(compute, base, all_rows_of(base), centres, check_stop);
  const std::vector<Rows> probing =
      rows_by_cell<kProbedCells>(compute, queries, all_rows_of(queries), centres, check_stop);

  std::vector nearest(queries.rows(), Nearest<kNeighbours>(least_cosine - kProductError));
  for (std::size_t cell = 0; cell < members.size(); ++cell) {
    for (std::size_t first = 0; first < members[cell].size(); first += kRowsPerProduct) {
      const auto some =
          std::span(members[cell]).subspan(first, std::min(kRowsPerProduct, members[cell].size() - first));
      const auto offer = [&](std::size_t i, std::span<const float> cosines) {
        const std::uint32_t query = probing[cell][i];
        Nearest<kNeighbours>& kept = nearest[query];
        for (std::size_t j = 0; j < some.size(); ++j) {
          if (some[j] != query || &queries != &base) kept.offer(cosines[j], some[j]);
        }
      };
      for_each_cosines(compute, queries, probing[cell], gather_rows(base, some), offer);
      on_progress(some.size());
    }
  }

  std::vector<NearPair> pairs;
  for (std::uint32_t query = 0; query < queries.rows(); ++query) {
    for (const std::uint32_t found : nearest[query].found()) {
      if (reaches(cosine(queries.vector(query), base.vector(found)), least_cosine)) pairs.push_back({query, found});
    }
  }
  return pairs;
}

}  // namespace ommat
