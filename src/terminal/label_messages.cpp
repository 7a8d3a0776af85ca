#include "terminal/label_messages.h"

#include "base/option.h"
#include "label/markdown_files.h"
#include "reports/low_mass.h"
#include "reports/text.h"
#include "terminal/job_messages.h"

namespace ommat {

std::vector<std::string> label_warnings(const LabellingJob& job) {
  if (!job.tally()) return {};
  const LabelTally& tally = *job.tally();
  const LabelQuestions& questions = job.labeller().questions();
  std::vector<std::string> warnings = tally.cascade ? tally.cascade->warnings() : std::vector<std::string>();
  if (tally.answers.low_mass > 0) {
    warnings.push_back(
        fmt::format("in {} of {} the choices hold under {:.0f}% of the probability mass (see choices_mass); {}",
                    tally.answers.low_mass, count_of(tally.answers.scored, "answer"), 100 * kLowChoicesMass,
                    low_mass_advice(questions.names_all_choices())));
  }
  if (tally.answers.looped > 0) {
    warnings.push_back(fmt::format("{} stopped in a loop; see the rows whose finish_reason is 'repetition'",
                                   count_of(tally.answers.looped, "answer")));
  }
  if (const std::size_t cut = tally.answers.cut - tally.answers.looped; cut > 0 && !questions.request.max_tokens) {
    warnings.push_back(questions.markdown
                           ? fmt::format("{} filled the model's context; see the rows whose finish_reason is 'length'",
                                         count_of(cut, "answer"))
                           : fmt::format("{} stopped at the limit of {} tokens; {} sets another",
                                         count_of(cut, "answer"), kDefaultMaxTokens, option::kMaxTokens));
  }
  if (tally.first_error) {
    warnings.push_back(failed_items_warning(tally.counts.failed, *tally.first_error));
  }
  return warnings;
}

std::string label_summary(const LabellingJob& job, const JobOutcome& outcome, const std::string& out) {
  std::string summary = job_summary(outcome, "labelled", out, "labels.parquet");
  if (job.tally() && job.tally()->markdown_files) {
    summary += fmt::format("\n{} in {}", count_of(*job.tally()->markdown_files, "Markdown file"),
                           (std::filesystem::path(out) / kMarkdownFolder).string());
  }
  return summary;
}

}  // namespace ommat
