#pragma once

#include <filesystem>
#include <optional>

#include "backends/job_model.h"
#include "cli/options.h"
#include "journal/runner.h"
#include "sources/source.h"

namespace ommat {

// What `label` and `eval` share.
struct JobOptions {
  SourceOptions source;  // the command itself adds the argument for its location
  std::filesystem::path out;
  bool retry_failed = false;
  std::optional<std::size_t> in_flight;

  // With --detail and the video options of `ask`.
  [[nodiscard]] SourceOptions source_options(const AskOptions& ask) const;

  [[nodiscard]] std::size_t window(const ModelOptions& model) const { return job_window(model, in_flight); }

  [[nodiscard]] std::unique_ptr<Backend> open(const ModelOptions& model, const std::stop_token& stop) const {
    return open_model(model, job_backend_options(model, window(model)), stop);
  }
};

// --out (not marked as required), --column, --every, --limit, --retry-failed and --in-flight.
void add_job_options(CLI::App& command, JobOptions& job);

}  // namespace ommat
