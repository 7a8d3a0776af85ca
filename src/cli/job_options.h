#pragma once

#include <optional>

#include "cli/options.h"
#include "frontend/jobs.h"

namespace ommat {

// With --detail and the video options of `ask`.
SourceOptions source_options(SourceOptions source, const AskOptions& ask);

// --out (not marked as required), --column, --every, --pages, --limit, --retry-failed, --in-flight and --stall-timeout.
void add_job_options(CLI::App& command, JobOptions& job);

void add_pages(CLI::App& command, std::vector<PageRange>& pages);

void add_unit(CLI::App& command, std::optional<ItemUnit>& unit);

// --examples, --embedder, --cascade, --ask and --agreement, for `label` and `eval`.
void add_cascade_options(CLI::App& command, CascadeOptions& options);

// Runs the job under a progress bar, or only merges its shards. Prints how it ended, and returns the exit code.
int run_and_report(PreparedJob& job, bool only_merges, const std::stop_token& stop);

}  // namespace ommat
