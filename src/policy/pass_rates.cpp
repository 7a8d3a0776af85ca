#include "policy/pass_rates.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"

namespace ommat {

Rate wilson_interval(double share, std::size_t trials) {
  constexpr double kZ = 1.96;
  const auto n = static_cast<double>(trials);
  const double pull = kZ * kZ / n;
  const double centre = (share + pull / 2) / (1 + pull);
  const double reach = kZ * std::sqrt((share * (1 - share) + pull / 4) / n) / (1 + pull);
  // At either end, rounding would leave the bound slightly off the value.
  return {share, share == 0 ? 0 : centre - reach, share == 1 ? 1 : centre + reach};
}

double sign_test(std::size_t ups, std::size_t downs) {
  const std::size_t throws = ups + downs;
  // In logarithms, since the first terms of a long series are too small for a double.
  double log_term = -static_cast<double>(throws) * std::log(2.0);
  double tail = std::exp(log_term);
  for (std::size_t k = 1; k <= std::min(ups, downs); ++k) {
    log_term += std::log(static_cast<double>(throws - k + 1) / static_cast<double>(k));
    tail += std::exp(log_term);
  }
  return std::min(1.0, 2 * tail);
}

std::uint64_t run_seed(std::uint64_t seed, std::string_view case_name, std::size_t run) {
  std::uint64_t state = Random(seed).next();
  for (const char byte : case_name) state = Random(state ^ static_cast<unsigned char>(byte)).next();
  // Some servers take a seed only if it fits a signed integer.
  return Random(Random(state).next() ^ run).next() >> 1;
}

std::size_t& Tally::operator[](Outcome outcome) {
  if (outcome == Outcome::error) return errors;
  return outcome == Outcome::passed ? passed : failed;
}

std::optional<Rate> Tally::rate() const {
  if (judged() == 0) return std::nullopt;
  return wilson_interval(static_cast<double>(passed) / static_cast<double>(judged()), judged());
}

void PassRates::record(std::size_t case_number, std::size_t run, std::size_t attempt, Outcome outcome) {
  const std::pair result{attempt, outcome};
  const auto [entry, is_new] = results_.try_emplace({case_number, run}, result);
  Tally& tally = cases_[case_number];
  if (!is_new) --tally[entry->second.second];
  entry->second = std::max(entry->second, result);
  ++tally[entry->second.second];
}

Tally PassRates::of_case(std::size_t case_number) const {
  const auto found = cases_.find(case_number);
  return found == cases_.end() ? Tally() : found->second;
}

PassRates::Summary PassRates::summary() const {
  Summary summary{.cases = cases_.size()};
  double sum_of_rates = 0;
  for (const auto& [number, tally] : cases_) {
    summary.runs.passed += tally.passed;
    summary.runs.failed += tally.failed;
    summary.runs.errors += tally.errors;
    if (tally.flaky()) summary.flaky.push_back(number);
    if (const std::optional<Rate> rate = tally.rate()) {
      ++summary.judged_cases;
      sum_of_rates += rate->value;
    }
  }
  summary.over_runs = summary.runs.rate();
  if (summary.judged_cases > 0) {
    const double mean = sum_of_rates / static_cast<double>(summary.judged_cases);
    summary.over_cases = wilson_interval(mean, summary.judged_cases);
  }
  return summary;
}

}  // namespace ommat
