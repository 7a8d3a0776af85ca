#pragma once

#include <span>
#include <stop_token>

#include "cascade/cascade.h"
#include "cascade/teaching.h"
#include "policy/cascade_plan.h"

namespace ommat {

// The job that a cascade's questions are about.
struct QuestionedJob {
  const Journal& journal;
  const JobVectors& vectors;
  const CascadeWork& work;
  const JobPlan& plan;
  const Source* examples_source = nullptr;
  std::span<const LabelledExamples::Embedded> examples;
};

// Asks the model in rounds until the goal is met, and lets `teaching` learn from each. A round is written down before
// it is asked, so a job that is killed goes on with the same questions.
void question_model(const QuestionedJob& job, const CascadeGoal& goal, std::uint64_t seed, Teaching& teaching,
                    const std::stop_token& stop);

}  // namespace ommat
