#pragma once

#include <cstddef>
#include <span>
#include <vector>

// How to weight a cascade's judge, which is the large model, against its embedder. The two err differently, so
// together they are right more often than either.
namespace ommat {

// Both opinions about one item.
struct Opinions {
  std::vector<float> embedder;  // logits
  std::vector<float> judge;     // probabilities
  bool is_certain = false;      // the judge gave an answer and no probabilities
};

// The exponents of the two in the product of their probabilities.
struct Trust {
  float embedder = 0;
  float judge = 1;

  [[nodiscard]] std::vector<float> combine(const Opinions& opinions) const;
};

// Without true labels. The embedder counts only as far as its logits correlate with the judge's beyond chance, since
// its answers to choices such as yes and no are noise. It never overrules a certain judge.
Trust guess_trust(std::span<const Opinions> items);

// From items whose true classes are known, and which the embedder has not learned from.
Trust measure_trust(std::span<const Opinions> items, std::span<const std::size_t> truths);

struct JudgeCheck {
  std::size_t items = 0;
  std::size_t agreed = 0;
  std::size_t commonest = 0;    // of the judge's answers
  std::size_t by_judge = 0;     // items with that answer
  std::size_t by_embedder = 0;  // likewise
  double kappa = 0;             // Cohen's: 0 for the agreement of chance, and 1 for all

  // The judge keeps to one answer where the embedder sees many.
  [[nodiscard]] bool is_stuck() const;
  [[nodiscard]] bool is_distant() const;
};

JudgeCheck check_judge(std::span<const Opinions> items);

}  // namespace ommat
