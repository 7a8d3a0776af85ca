#include "frontend/job_messages.h"

#include "base/option.h"
#include "label/markdown_files.h"
#include "reports/low_mass.h"
#include "reports/text.h"

namespace ommat {
namespace {

std::string failed_items_warning(std::int64_t failed, const std::string& first_error) {
  return fmt::format("{} failed; see the error column, and {}. The first: {}", count_of(failed, "item"),
                     option::kRetryFailed, without_control_characters(first_error, '?'));
}

// `done` is what became of an item, such as "labelled".
std::string job_summary(const JobOutcome& outcome, const char* done, const std::filesystem::path& out,
                        const char* table) {
  const JobCounts& counts = outcome.counts;
  if (outcome.halt) {
    return fmt::format("{} of {} are finished and kept; run the same command again to go on", counts.finished(),
                       count_of(counts.items, "item"));
  }
  const std::string tally = fmt::format("{} {}{}", count_of(counts.answered, "item"), done,
                                        counts.failed > 0 ? fmt::format(", {} failed", counts.failed) : "");
  if (outcome.is_written) return fmt::format("{}: {}", tally, (out / table).string());
  return fmt::format("{} by this shard; {} waits for {}", tally, table,
                     count_of(outcome.unfinished.size(), "more shard"));
}

std::vector<std::string> label_warnings(const LabelTally& tally, const LabelQuestions& questions) {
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
  if (tally.first_error) warnings.push_back(failed_items_warning(tally.counts.failed, *tally.first_error));
  return warnings;
}

}  // namespace

JobMessages embed_messages(const EmbeddingJob& job, const JobOutcome& outcome, const std::filesystem::path& out) {
  JobMessages messages{.summary = job_summary(outcome, "embedded", out, kEmbeddingsFile), .notices = job.notices()};
  if (job.first_error()) messages.warnings = {failed_items_warning(outcome.counts.failed, *job.first_error())};
  return messages;
}

JobMessages label_messages(const LabellingJob& job, const JobOutcome& outcome, const std::filesystem::path& out) {
  JobMessages messages{.summary = job_summary(outcome, "labelled", out, "labels.parquet")};
  if (!job.tally()) return messages;
  const LabelTally& tally = *job.tally();
  if (tally.markdown_files) {
    messages.summary +=
        fmt::format("\n{} in {}", count_of(*tally.markdown_files, "Markdown file"), (out / kMarkdownFolder).string());
  }
  messages.warnings = label_warnings(tally, job.labeller().questions());
  messages.notices = tally.notices;
  if (tally.cascade) messages.cascade = tally.cascade->lines();
  messages.spans = tally.spans;
  return messages;
}

}  // namespace ommat
