#include "engine/choice_scorer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "engine/spellings.h"
#include "kernels/log_sum_exp.h"

namespace ommat {
namespace {

constexpr double kLogOfZero = -std::numeric_limits<double>::infinity();

// A round plans for a little less error than is allowed, since some of the mass that it explores is no choice's.
constexpr double kPlannedError = 0.7 * ChoiceScorer::kMaxError;
// Below a node that more choices share, the next token is likely to rule most of them out.
constexpr std::size_t kMostChoicesAhead = 4;

double log_add(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low == kLogOfZero ? high : high + std::log1p(std::exp(low - high));
}

}  // namespace

ChoiceScorer::ChoiceScorer(std::vector<std::string> choices, const ChatFormat& format)
    : end_tokens_(format.end_tokens()), choices_(std::move(choices)) {
  const std::vector<std::vector<std::string>> spellings = spellings_of(choices_);
  for (std::size_t choice = 0; choice < spellings.size(); ++choice) {
    for (const std::string& text : spellings[choice]) {
      const std::vector<TokenId> tokens = format.tokenizer().encode(format.tokenizer().quote(text));
      if (tokens.empty() || tokens.size() > kMaxBranch) continue;
      Node node = kRoot;
      for (const TokenId token : tokens) {
        const auto [child, is_new] = nodes_[node].children.try_emplace(token, nodes_.size());
        const Node parent = std::exchange(node, child->second);
        if (is_new) nodes_.push_back({.token = token, .parent = parent});
      }
      if (nodes_[node].spells) continue;  // a tokenizer may make the same tokens of two spellings
      nodes_[node].spells = choice;
      for (; node != kRoot; node = nodes_[node].parent) nodes_[node].choices.insert(choice);
    }
  }
}

std::vector<ChoiceScorer::Node> ChoiceScorer::take_branch() {
  std::vector<Node> branch;
  if (round_.empty()) return branch;
  for (Node node = round_.back(); node != kRoot; node = nodes_[node].parent) branch.push_back(node);
  round_.pop_back();
  std::ranges::reverse(branch);
  return branch;
}

void ChoiceScorer::see(Node node, std::span<const float> logits) {
  const double total = vector_log_sum_exp(logits);
  const auto log_of = [&](TokenId token) { return token < std::ssize(logits) ? logits[token] - total : kLogOfZero; };
  for (const auto& [token, child] : nodes_[node].children) nodes_[child].step = log_of(token);
  double ending = kLogOfZero;
  for (const TokenId token : end_tokens_) ending = log_add(ending, log_of(token));
  nodes_[node].ending = end_tokens_.empty() ? 0 : ending;
}

double ChoiceScorer::log_probability(Node node) const {
  double sum = 0;
  for (; node != kRoot; node = nodes_[node].parent) sum += nodes_[node].step;
  return sum;
}

bool ChoiceScorer::is_frontier(Node node) const { return !has_seen(node) && has_seen(nodes_[node].parent); }

// The spellings below a node of the frontier hold anything from none to all of its probability, and are given half.
std::vector<double> ChoiceScorer::log_totals() const {
  std::vector<double> totals(choices_.size(), kLogOfZero);
  for (Node node = kRoot + 1; node < nodes_.size(); ++node) {
    const Place& place = nodes_[node];
    if (is_frontier(node)) {
      const double share = log_probability(node) - std::log(2.0 * static_cast<double>(place.choices.size()));
      for (const std::size_t choice : place.choices) totals[choice] = log_add(totals[choice], share);
    } else if (place.spells && place.ending) {
      totals[*place.spells] = log_add(totals[*place.spells], log_probability(node) + *place.ending);
    }
  }
  return totals;
}

// That guess is off by at most half the node's probability, or by all of it if several choices share the node. Over
// the mass of the spellings seen, the sum of those errors bounds the error of every choice's probability.
bool ChoiceScorer::settle() {
  if (!round_.empty()) return false;
  std::vector<std::pair<double, Node>> errors;
  double seen = kLogOfZero;
  double unseen = kLogOfZero;
  double error = kLogOfZero;
  for (Node node = kRoot + 1; node < nodes_.size(); ++node) {
    const Place& place = nodes_[node];
    if (is_frontier(node)) {
      unseen = log_add(unseen, log_probability(node));
      errors.emplace_back(log_probability(node) - (place.choices.size() == 1 ? std::numbers::ln2 : 0), node);
      error = log_add(error, errors.back().first);
    } else if (place.spells && place.ending) {
      seen = log_add(seen, log_probability(node) + *place.ending);
    }
  }
  if (!(error > seen + std::log(kMaxError))) return true;  // also for NaN, which choice_scores() reports

  std::ranges::sort(errors);
  const double allowed = log_add(seen, unseen) + std::log(kPlannedError);
  double left_out = kLogOfZero;
  for (const auto& [own, node] : errors) {
    left_out = log_add(left_out, own);
    if (left_out > allowed) plan_branches(node);
  }
  return round_.empty();
}

// Whole branches, since a round reads all the weights, and computes its branches' ancestors again.
void ChoiceScorer::plan_branches(Node top) {
  for (std::vector<Node> pending = {top}; !pending.empty();) {
    const Node node = pending.back();
    pending.pop_back();
    if (nodes_[node].children.empty() || nodes_[node].choices.size() > kMostChoicesAhead) {
      round_.push_back(node);
    } else {
      for (const auto& [token, child] : nodes_[node].children) pending.push_back(child);
    }
  }
}

ChoiceScores ChoiceScorer::choice_scores() const {
  std::vector<double> totals = log_totals();
  const double all = std::accumulate(totals.begin(), totals.end(), kLogOfZero, log_add);
  if (!std::isfinite(all)) throw failure("the model gives no probability to any choice; are its files whole?");
  for (double& total : totals) total = std::exp(total - all);
  return {.probabilities = std::move(totals), .mass = std::min(1.0, std::exp(all))};
}

std::vector<Event> ChoiceScorer::answer() const {
  const std::vector<double> totals = log_totals();
  return {Delta{.text = choices_[static_cast<std::size_t>(std::ranges::max_element(totals) - totals.begin())]},
          ChoiceEnded{}};
}

}  // namespace ommat
