#include "terminal/job_messages.h"

#include "base/option.h"
#include "reports/text.h"

namespace ommat {

std::string failed_items_warning(std::int64_t failed, const std::string& first_error) {
  return fmt::format("{} failed; see the error column, and {}. The first: {}", count_of(failed, "item"),
                     option::kRetryFailed, without_control_characters(first_error, '?'));
}

std::string job_summary(const JobOutcome& outcome, const char* done, const std::string& out, const char* table) {
  const JobCounts& counts = outcome.counts;
  if (outcome.halt) {
    return fmt::format("{} of {} are finished and kept; run the same command again to go on", counts.finished(),
                       count_of(counts.items, "item"));
  }
  const std::string tally = fmt::format("{} {}{}", count_of(counts.answered, "item"), done,
                                        counts.failed > 0 ? fmt::format(", {} failed", counts.failed) : "");
  if (outcome.is_written) return fmt::format("{}: {}", tally, (std::filesystem::path(out) / table).string());
  return fmt::format("{} by this shard; {} waits for {}", tally, table,
                     count_of(outcome.unfinished.size(), "more shard"));
}

}  // namespace ommat
