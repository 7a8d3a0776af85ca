#include "policy/judge.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "policy/learner.h"
#include "policy/matrices.h"

namespace ommat {
namespace {

constexpr std::size_t kLeastJudged = 10;  // fewer say nothing about a judge

double share_of(std::size_t count, std::size_t all) { return static_cast<double>(count) / static_cast<double>(all); }

// Of two tables of logits, a row for each item. A leaning to one class, whatever the item, is left out.
float correlation_of(matrices::Matrix one, matrices::Matrix other) {
  constexpr float kLeastSpread = 1e-2F;  // less is rounding error
  for (matrices::Matrix* logits : {&one, &other}) {
    logits->colwise() -= logits->rowwise().mean().eval();
    logits->rowwise() -= logits->colwise().mean().eval();
    if (logits->norm() < kLeastSpread) return 0;
  }
  return one.cwiseProduct(other).sum() / (one.norm() * other.norm());
}

}  // namespace

std::vector<float> Trust::combine(const Opinions& opinions) const {
  if (embedder == 0 && judge == 1) return opinions.judge;
  std::vector<float> logits = prior_of(opinions.judge);
  for (std::size_t i = 0; i < logits.size(); ++i) logits[i] = judge * logits[i] + embedder * opinions.embedder[i];
  return softmax_rows(logits, logits.size());
}

Trust guess_trust(std::span<const Opinions> items) {
  constexpr float kStandardErrors = 2;
  constexpr float kRamp = 0.2F;  // of correlation, from no trust to all
  if (items.empty() || std::ranges::any_of(items, &Opinions::is_certain)) return {};
  const std::size_t classes = items.front().judge.size();
  matrices::Matrix embedder(std::ssize(items), static_cast<Eigen::Index>(classes));
  matrices::Matrix judge(embedder.rows(), embedder.cols());
  for (Eigen::Index i = 0; i < embedder.rows(); ++i) {
    const Opinions& item = items[static_cast<std::size_t>(i)];
    const std::vector<float> logits = prior_of(item.judge);
    embedder.row(i) = matrices::of(item.embedder, classes);
    judge.row(i) = matrices::of(logits, classes);
  }
  const float chance = kStandardErrors / std::sqrt(static_cast<float>(items.size() * (classes - 1)));
  return {.embedder = std::clamp((correlation_of(embedder, judge) - chance) / kRamp, 0.0F, 1.0F)};
}

Trust measure_trust(std::span<const Opinions> items, std::span<const std::size_t> truths) {
  constexpr int kSteps = 16;
  constexpr float kStep = 0.125F;
  constexpr double kPenalty = 1;  // keeps both near 1 while the labels are few
  Trust best;
  double least = std::numeric_limits<double>::infinity();
  for (int embedder = 0; embedder <= kSteps; ++embedder) {
    for (int judge = 0; judge <= kSteps; ++judge) {
      const Trust trust{kStep * static_cast<float>(embedder), kStep * static_cast<float>(judge)};
      double loss = kPenalty / 2 * (std::pow(trust.embedder - 1, 2) + std::pow(trust.judge - 1, 2));
      for (std::size_t i = 0; i < items.size(); ++i) loss -= std::log(trust.combine(items[i])[truths[i]] + 1e-4);
      if (loss < least) {
        least = loss;
        best = trust;
      }
    }
  }
  return best;
}

bool JudgeCheck::is_stuck() const {
  return items >= kLeastJudged && 3 * by_judge >= 2 * items && 3 * by_embedder <= 2 * by_judge;
}

bool JudgeCheck::is_distant() const {
  if (items < kLeastJudged) return false;
  // Where nearly all items are of one class, kappa is low however well the two agree.
  const double agreement = share_of(agreed, items);
  return agreement < 0.4 || (agreement < 0.7 && kappa < 0.2);
}

JudgeCheck check_judge(std::span<const Opinions> items) {
  if (items.empty()) return {};
  const std::size_t classes = items.front().judge.size();
  std::vector<std::size_t> by_judge(classes);
  std::vector<std::size_t> by_embedder(classes);
  JudgeCheck check{.items = items.size()};
  for (const Opinions& item : items) {
    const std::size_t judged = likeliest(item.judge);
    const std::size_t embedded = likeliest(item.embedder);
    ++by_judge[judged];
    ++by_embedder[embedded];
    if (judged == embedded) ++check.agreed;
  }
  check.commonest = static_cast<std::size_t>(std::ranges::max_element(by_judge) - by_judge.begin());
  check.by_judge = by_judge[check.commonest];
  check.by_embedder = by_embedder[check.commonest];
  double chance = 0;
  for (std::size_t i = 0; i < classes; ++i) {
    chance += share_of(by_judge[i], items.size()) * share_of(by_embedder[i], items.size());
  }
  check.kappa = check.agreed == items.size() ? 1 : (share_of(check.agreed, items.size()) - chance) / (1 - chance);
  return check;
}

}  // namespace ommat
