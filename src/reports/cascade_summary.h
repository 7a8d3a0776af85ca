#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "journal/journal.h"
#include "policy/judge.h"
#include "policy/questions.h"
#include "reports/writer.h"

namespace ommat {

// How a job that answers from embeddings came by its answers, for its report and its closing messages.
struct CascadeSummary {
  std::size_t items = 0;
  std::size_t examples = 0;
  std::size_t copies = 0;     // items that are among the examples
  std::size_t questions = 0;  // to the model, those about examples too
  std::size_t refused = 0;
  std::size_t overruled = 0;
  Audit audit;
  std::optional<double> agreement;  // that was to be shown
  JudgeCheck judge;
  std::string commonest;  // of the model's answers
  // On examples that the learner had not seen. They have decided the model's weight.
  std::size_t trials = 0;
  std::size_t judge_right = 0;
  std::size_t embedder_right = 0;

  // Of the embedder's answers and the model's, if the model was asked about everything. Nothing without an audit.
  [[nodiscard]] std::optional<Rate> measured_agreement() const;

  void add_to(PageOverview& page) const;
  [[nodiscard]] std::vector<std::string> lines() const;  // the figures, for a terminal
  [[nodiscard]] std::vector<std::string> warnings() const;
};

void store_cascade_summary(Journal& journal, const std::optional<CascadeSummary>& summary);
std::optional<CascadeSummary> stored_cascade_summary(const Journal& journal);

}  // namespace ommat
