#pragma once

#include <filesystem>
#include <optional>

#include "cli/options.h"
#include "jobs/runner.h"
#include "jobs/source.h"

namespace ommat {

// What `label` and `eval` share.
struct JobOptions {
  SourceOptions source;  // the command itself adds the argument for its location
  std::filesystem::path out;
  bool retry_failed = false;
  std::optional<std::size_t> in_flight;

  // With --detail and the video options of `ask`.
  [[nodiscard]] SourceOptions source_options(const AskOptions& ask) const;

  // --in-flight, or what keeps this kind of backend busy.
  [[nodiscard]] std::size_t window(const ModelOptions& model) const;
};

// --out (not marked as required), --column, --every, --limit, --retry-failed and --in-flight.
void add_job_options(CLI::App& command, JobOptions& job);

// --camera, --episodes and --unit.
void add_dataset_options(CLI::App& command, SourceOptions& source);

// --model and --precision, as far as they are known. An upstream's own choice of model is known only from `backend`.
Settings settings_of(const ModelOptions& model, const Backend* backend = nullptr);

}  // namespace ommat
