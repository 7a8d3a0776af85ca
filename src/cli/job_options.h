#pragma once

#include <filesystem>
#include <optional>

#include "backends/job_model.h"
#include "cli/options.h"
#include "journal/runner.h"
#include "sources/source.h"

namespace ommat {

// What `label`, `eval` and `embed` share.
struct JobOptions {
  SourceOptions source;  // the command itself adds the argument for its location
  std::filesystem::path out;
  bool retry_failed = false;
  std::optional<std::size_t> in_flight;
  std::optional<double> stall_seconds;

  // With --detail and the video options of `ask`.
  [[nodiscard]] SourceOptions source_options(const AskOptions& ask) const;

  [[nodiscard]] RunOptions run_options(const ModelOptions& model) const {
    return job_run_options(model, in_flight, stall_seconds);
  }
  [[nodiscard]] std::size_t window(const ModelOptions& model) const { return run_options(model).window; }

  [[nodiscard]] std::unique_ptr<Backend> open(const ModelOptions& model, const std::stop_token& stop) const {
    return open_model(model, job_backend_options(model, window(model)), stop);
  }

  [[nodiscard]] JobModel job_model(const ModelOptions& model, const std::stop_token& stop) const {
    return {model, [this, stop](const ModelOptions& found) { return open(found, stop); }, stop};
  }
};

// --out (not marked as required), --column, --every, --pages, --limit, --retry-failed, --in-flight and --stall-timeout.
void add_job_options(CLI::App& command, JobOptions& job);

void add_pages(CLI::App& command, std::vector<PageRange>& pages);

void add_unit(CLI::App& command, std::optional<ItemUnit>& unit);

}  // namespace ommat
