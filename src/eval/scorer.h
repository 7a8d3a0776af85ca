#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "eval/scorer_text.h"

namespace ommat {

inline constexpr std::size_t kMaxExpectedBytes = 65'536;
inline constexpr std::size_t kMaxPatternBytes = 4'096;

// How an answer is compared with the expected value.
struct ScorerSpec {
  enum class Kind { choice, exact, words, substring, regex, number, json };

  // Reads "exact", "number:0.5", "number:2%", "json:items.0.name" and the like.
  static ScorerSpec parse(std::string_view text);
  [[nodiscard]] std::string name() const;

  Kind kind = Kind::words;
  double tolerance = 0;
  bool in_percent = false;  // of the expected number
  std::string field;        // with none, the whole answer
};

struct Verdict {
  bool passed = false;
  std::optional<std::string> read;  // the choice, number or field that was found in the answer
};

// Judges the answers of one case. It throws only if a pattern needs too much work for an answer.
using Scorer = std::function<Verdict(std::string_view answer)>;

// Throws Fault::bad_input if `expected` is of no use to this kind of scorer. `choices` must outlive the result.
Scorer make_scorer(const ScorerSpec& spec, std::string_view expected, const ChoiceReader& choices);

}  // namespace ommat
