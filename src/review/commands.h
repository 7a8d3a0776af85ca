#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "review/review.h"

// A review without the page, for the command line and Python.
namespace ommat {

// What to do, in this order.
struct ReviewSteps {
  bool undo = false;
  std::optional<std::string> corrections;  // a table's location
  std::optional<bool> embed;               // by default, only once corrections have something to teach
  std::optional<std::size_t> next;         // how many items to offer
  std::size_t prompt = 0;                  // of the offered items and the totals
  bool audit = false;                      // the corrections are, and the offered items will be, a random sample
  std::function<void(const JobProgress&)> on_progress;  // of embedding
};

struct ReviewOutcome {
  std::vector<std::string> next;  // ids
  SheetTotals totals;

  [[nodiscard]] std::string summary() const;
};

// Whatever the steps, the outputs are up to date afterwards.
ReviewOutcome run_review(Review& review, const ReviewSteps& steps, const std::stop_token& stop);

// Learns from the checks, and writes the outputs if they lack anything.
void bring_up_to_date(Review& review, const std::stop_token& stop);

// Throws unless the job has that prompt, counted from 0.
void require_prompt(const Review& review, std::size_t prompt);

// `items`, `checked`, `corrected`, `relearned`, and `audit`, which is null until there is a sample.
Json totals_json(const SheetTotals& totals);

}  // namespace ommat
