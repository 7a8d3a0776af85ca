#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/token.h"

namespace ommat {

inline constexpr std::size_t kMaxDraftTokens = 14;

// What one more row adds to a pass, where a pass of one row costs 1. A guess with a lower chance is not worth a row.
inline constexpr double kRowCost = 0.2;

struct Guess {
  TokenId token = 0;
  double chance = 0;  // that it and all before it are right
};

using Draft = std::vector<Guess>;

// The time of a forward pass, in that of a pass of one row.
double pass_cost(std::size_t rows);

// Shortens the drafts, one for each stream of a pass, so that it is expected to give the most tokens for its cost. A
// pass with many rows is bound by arithmetic already, and takes only the surest guesses.
void trim_drafts(std::span<Draft> drafts, std::size_t other_rows);

}  // namespace ommat
