#include "policy/draft_plan.h"

#include <algorithm>
#include <functional>

namespace ommat {
namespace {

// The kernels read weights, keys and values once for about so many rows. Fitted on AVX2, where rows cost the most.
constexpr std::size_t kRowsPerTile = 5;
constexpr double kTileCost = 0.6;

}  // namespace

double pass_cost(std::size_t rows) {
  const std::size_t further_tiles = (rows - 1) / kRowsPerTile;
  return 1 + kRowCost * static_cast<double>(rows - 1) + kTileCost * static_cast<double>(further_tiles);
}

void trim_drafts(std::span<Draft> drafts, std::size_t other_rows) {
  struct Row {
    double chance;
    std::size_t stream;
  };
  std::vector<Row> rows;
  for (std::size_t stream = 0; stream < drafts.size(); ++stream) {
    for (const Guess& guess : drafts[stream]) rows.push_back({guess.chance, stream});
  }
  if (rows.empty()) return;
  // Chances never rise within a draft, so any number of the likeliest rows make up starts of drafts.
  std::ranges::stable_sort(rows, std::greater(), &Row::chance);

  const std::size_t sure_rows = drafts.size() + other_rows;
  auto tokens = static_cast<double>(sure_rows);
  double best_rate = tokens / pass_cost(sure_rows);
  std::size_t best_count = 0;
  for (std::size_t count = 1; count <= rows.size(); ++count) {
    tokens += rows[count - 1].chance;
    if (const double rate = tokens / pass_cost(sure_rows + count); rate > best_rate) {
      best_rate = rate;
      best_count = count;
    }
  }
  for (const Row& row : std::span(rows).subspan(best_count)) drafts[row.stream].pop_back();
}

}  // namespace ommat
