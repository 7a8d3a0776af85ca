#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "cascade/examples.h"
#include "cascade/job_vectors.h"
#include "cascade/judge.h"
#include "label/labeller.h"
#include "reports/cascade_summary.h"

namespace ommat {

// All that the model has answered so far.
struct Lessons {
  struct Lesson {
    std::int64_t position = 0;  // of an item; for a trial, the index of an example
    JudgeAnswer answer;
  };

  std::vector<Lesson> taught;   // the training set
  std::vector<Lesson> audited;  // a held-out random sample
  std::vector<Lesson> trials;   // about labelled examples, to measure the model
  bool is_imitated = false;     // the goal is the model's own answers, right or wrong
};

// The classifier of a job's items. It starts from the zero-shot one, is fitted to any examples, and then to the model's
// answers.
class Teaching {
 public:
  struct Answer {
    Label label;
    Usage usage;
  };

  // `vectors` must outlive this.
  Teaching(const JobVectors& vectors, const LinearClassifier& zero_shot, std::vector<std::string> choices,
           std::span<const LabelledExamples::Embedded> examples);

  // Replaces what was learned before. Calibrating takes six times as long, and changes no answer.
  void learn(const Lessons& lessons, bool calibrates);

  // The items that the model has not been asked about, in order. Without `with_margins` all count as certain.
  struct Unasked {
    std::vector<std::int64_t> positions;
    std::vector<Candidate> candidates;
  };
  [[nodiscard]] Unasked unasked(bool with_margins, const std::stop_token& stop) const;

  [[nodiscard]] std::vector<Answer> answer(const JobVectors::Block& block) const;

  [[nodiscard]] const CascadeSummary& summary() const { return summary_; }

 private:
  struct Judged {
    JudgeAnswer answer;
    Opinions opinions;  // empty if it failed
  };

  [[nodiscard]] Opinions opinions_of(std::vector<float> logits, const JudgeAnswer& answer) const;
  const Judged& judged(const Lessons::Lesson& lesson);
  void estimate_trust(const Lessons& lessons);
  void summarise(const Lessons& lessons);

  const JobVectors& vectors_;
  std::vector<std::string> choices_;
  std::vector<Example> examples_;             // their priors are the logits of `first_`
  std::vector<std::vector<float>> held_out_;  // for each example, the logits of a fit without it
  LinearClassifier first_;
  LinearClassifier learned_;
  Trust trust_;
  std::map<std::int64_t, Judged> judged_;
  CascadeSummary summary_;
};

}  // namespace ommat
