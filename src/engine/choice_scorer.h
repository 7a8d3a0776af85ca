#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/events.h"
#include "chat/chat_format.h"

namespace ommat {

// Finds the probability of each of a request's answer_choices: that of the whole answer with its end, summed over its
// spellings. Their tokens form a tree that hangs from the prompt, and the model walks its branches in rounds, leaving
// out those that are too unlikely to matter.
class ChoiceScorer {
 public:
  // A place in the tree. The root is the prompt's last token.
  using Node = std::size_t;
  static constexpr Node kRoot = 0;

  // No branch is longer: a token has a byte or more, and a capital letter may have more bytes than its small one.
  static constexpr std::size_t kMaxBranch = 2 * kMaxAnswerChoiceBytes;

  // The most that all the branches left out can change a choice's probability by.
  static constexpr double kMaxError = 1e-4;

  ChoiceScorer(std::vector<std::string> choices, const ChatFormat& format);

  [[nodiscard]] TokenId token(Node node) const { return nodes_[node].token; }
  [[nodiscard]] bool has_seen(Node node) const { return nodes_[node].ending.has_value(); }

  // The nodes of the next branch of this round, from the root's child down. Empty when all are handed out.
  std::vector<Node> take_branch();

  // Takes in the model's logits after a node. Threads may call it at once for different nodes.
  void see(Node node, std::span<const float> logits);

  // Once every branch taken has been seen: plans the next round if one is due, and says whether all is known.
  bool settle();

  // The answer's events, up to its ChoiceEnded.
  [[nodiscard]] std::vector<Event> answer() const;
  [[nodiscard]] ChoiceScores choice_scores() const;

 private:
  struct Place {
    TokenId token = 0;
    Node parent = kRoot;
    std::map<TokenId, Node> children;
    std::optional<std::size_t> spells;  // the choice of which it ends a spelling
    std::set<std::size_t> choices;      // with a spelling that ends here or below
    double step = 0;                    // the log-probability of its token, or 0 until its parent is seen
    std::optional<double> ending;       // that of the answer's end after it
  };

  // Of an answer that begins with the node's branch. Its parent must have been seen.
  [[nodiscard]] double log_probability(Node node) const;
  [[nodiscard]] bool is_frontier(Node node) const;
  [[nodiscard]] std::vector<double> log_totals() const;
  void plan_branches(Node top);

  std::vector<TokenId> end_tokens_;
  std::vector<std::string> choices_;
  std::vector<Place> nodes_ = {{}};
  std::vector<Node> round_;
};

}  // namespace ommat
