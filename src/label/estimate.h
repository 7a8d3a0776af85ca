#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "label/labeller.h"

namespace ommat {

// Of a whole job, from a sample of its items.
struct LabelEstimate {
  std::int64_t items = 0;
  std::vector<std::string> skipped;  // the listing's notes
  std::int64_t sampled = 0;
  std::int64_t unreadable = 0;  // of the sample
  std::int64_t timed = 0;       // items that were really answered
  std::int64_t prompt_tokens = 0;
  std::int64_t answer_tokens = 0;
  std::vector<std::string> savings;
  std::optional<double> seconds;  // none if no item of the sample could be answered
};

// Counts the items, counts the tokens of a few dozen, and answers some for a few seconds. It writes nothing.
LabelEstimate estimate_label_job(const Labeller& labeller, Backend& backend, std::size_t window,
                                 const std::stop_token& stop);

}  // namespace ommat
