#include "terminal/embed_messages.h"

#include "terminal/job_messages.h"

namespace ommat {

std::vector<std::string> embed_warnings(const EmbeddingJob& job, const JobOutcome& outcome) {
  if (!job.first_error()) return {};
  return {failed_items_warning(outcome.counts.failed, *job.first_error())};
}

std::string embed_summary(const JobOutcome& outcome, const std::string& out) {
  return job_summary(outcome, "embedded", out, kEmbeddingsFile);
}

}  // namespace ommat
