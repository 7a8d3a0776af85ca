#pragma once

#include <cstddef>
#include <optional>

#include "policy/questions.h"

// How a cascade spends its questions: first on teaching the learner, and then on a random audit of it.
namespace ommat {

// For a cascade with no stated limit or goal: 15% of the items, from 30 to 300.
std::size_t default_questions(std::size_t items);

struct CascadeGoal {
  std::size_t most_questions = 0;
  std::optional<double> agreement;  // stop as soon as an audit shows this
};

struct CascadeProgress {
  std::size_t questions = 0;  // all so far, those that failed too
  std::size_t taught = 0;
  std::size_t unasked = 0;  // items
  Audit audit;
};

struct CascadeStep {
  enum class Kind { teach, audit, finish };

  Kind kind = Kind::finish;
  std::size_t questions = 0;
  bool drops_audit = false;  // it has failed, so its items go to the learner and a later audit starts afresh
};

CascadeStep next_cascade_step(const CascadeGoal& goal, const CascadeProgress& progress);

}  // namespace ommat
