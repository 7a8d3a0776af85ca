#include "terminal/label_messages.h"

#include "base/option.h"
#include "reports/text.h"

namespace ommat {

std::vector<std::string> label_warnings(const LabelOutcome& outcome, const LabelQuestions& questions) {
  if (!outcome.tally) return {};
  const LabelTally& tally = *outcome.tally;
  std::vector<std::string> warnings;
  if (tally.answers.low_mass > 0) {
    warnings.push_back(
        fmt::format("in {} of {} the choices hold under {:.0f}% of the probability mass (see choices_mass); name the "
                    "choices in the prompt, or add one that is missing",
                    tally.answers.low_mass, count_of(tally.answers.scored, "answer"), 100 * kLowChoicesMass));
  }
  if (tally.answers.cut > 0 && !questions.request.max_tokens) {
    warnings.push_back(fmt::format("{} stopped at the limit of {} tokens; {} sets another",
                                   count_of(tally.answers.cut, "answer"), kDefaultMaxTokens, option::kMaxTokens));
  }
  if (tally.first_error) {
    warnings.push_back(fmt::format("{} failed; see the error column, and {}. The first: {}",
                                   count_of(tally.counts.failed, "item"), option::kRetryFailed,
                                   without_control_characters(*tally.first_error, '?')));
  }
  return warnings;
}

std::string label_summary(const LabelOutcome& outcome, const std::string& out) {
  const JobCounts& counts = outcome.counts;
  if (outcome.halt) {
    return fmt::format("{} of {} are finished and kept; run the same command again to go on", counts.finished(),
                       count_of(counts.items, "item"));
  }
  const std::string done = count_of(counts.answered, "item") + " labelled" +
                           (counts.failed > 0 ? fmt::format(", {} failed", counts.failed) : "");
  if (outcome.tally) return fmt::format("{}: {}", done, (std::filesystem::path(out) / "labels.parquet").string());
  return fmt::format("{} by this shard; labels.parquet waits for {}", done,
                     count_of(outcome.unfinished.size(), "more shard"));
}

}  // namespace ommat
