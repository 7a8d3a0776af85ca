#include "engine/choice_scorer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "engine/spellings.h"
#include "policy/sampler.h"

namespace ommat {
namespace {

constexpr double kLogOfZero = -std::numeric_limits<double>::infinity();

// A spelling is left out once it is sure to add less than this share to its own choice, or to all of them together.
const double kLogShareOfChoice = std::log(1e-3);
const double kLogShareOfAll = std::log(1e-6);

double log_add(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low == kLogOfZero ? high : high + std::log1p(std::exp(low - high));
}

double log_sum(std::span<const double> terms) {
  double sum = kLogOfZero;
  for (const double term : terms) sum = log_add(sum, term);
  return sum;
}

}  // namespace

ChoiceScorer::ChoiceScorer(std::vector<std::string> choices, const ChatFormat& format)
    : end_tokens_(format.end_tokens()), choices_(std::move(choices)) {
  std::set<Node> taken = {kRoot};  // a tokenizer may make the same tokens of two spellings
  for (const std::vector<std::string>& texts : spellings_of(choices_)) {
    std::vector<Node>& ends = spellings_.emplace_back();
    for (const std::string& text : texts) {
      const std::vector<TokenId> tokens = format.tokenizer().encode(format.tokenizer().quote(text));
      if (tokens.size() > kMaxBranch) continue;
      Node node = kRoot;
      for (const TokenId token : tokens) {
        const auto [child, is_new] = nodes_[node].children.try_emplace(token, nodes_.size());
        const Node parent = std::exchange(node, child->second);
        if (is_new) nodes_.push_back({.token = token, .parent = parent});
      }
      if (taken.insert(node).second) ends.push_back(node);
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
  const double total = log_sum_exp(logits);
  const auto log_of = [&](TokenId token) { return token < std::ssize(logits) ? logits[token] - total : kLogOfZero; };
  for (const auto& [token, child] : nodes_[node].children) nodes_[child].step = log_of(token);
  double ending = kLogOfZero;
  for (const TokenId token : end_tokens_) ending = log_add(ending, log_of(token));
  nodes_[node].ending = end_tokens_.empty() ? 0 : ending;
}

double ChoiceScorer::log_probability(Node spelling) const {
  double sum = nodes_[spelling].ending.value_or(0);
  for (Node node = spelling; node != kRoot; node = nodes_[node].parent) sum += nodes_[node].step;
  return sum;
}

std::vector<double> ChoiceScorer::log_totals() const {
  std::vector<double> totals(choices_.size(), kLogOfZero);
  for (std::size_t choice = 0; choice < totals.size(); ++choice) {
    for (const Node spelling : spellings_[choice]) {
      if (has_seen(spelling)) totals[choice] = log_add(totals[choice], log_probability(spelling));
    }
  }
  return totals;
}

// The first round takes the spellings with each choice's likeliest start, and the second all that could still matter.
bool ChoiceScorer::settle() {
  if (!round_.empty()) return false;
  const std::vector<double> totals = log_totals();
  const double all = log_sum(totals);
  for (std::size_t choice = 0; choice < totals.size(); ++choice) {
    double least = std::max(totals[choice] + kLogShareOfChoice, all + kLogShareOfAll);
    if (all == kLogOfZero) {
      for (const Node spelling : spellings_[choice]) least = std::max(least, log_probability(spelling));
    }
    std::ranges::copy_if(spellings_[choice], std::back_inserter(round_),
                         [&](Node spelling) { return !has_seen(spelling) && log_probability(spelling) >= least; });
  }
  return round_.empty();
}

Belief ChoiceScorer::belief() const {
  Belief belief{.probabilities = log_totals()};
  const double all = log_sum(belief.probabilities);
  if (!std::isfinite(all)) throw failure("the model gives no probability to any choice; are its files whole?");
  for (double& probability : belief.probabilities) probability = std::exp(probability - all);
  belief.mass = std::min(1.0, std::exp(all));
  return belief;
}

std::vector<Event> ChoiceScorer::answer() const {
  const std::vector<double> totals = log_totals();
  return {Delta{.text = choices_[static_cast<std::size_t>(std::ranges::max_element(totals) - totals.begin())]},
          ChoiceEnded{}};
}

}  // namespace ommat
