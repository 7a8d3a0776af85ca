#pragma once

#include <memory>
#include <optional>

#include "backends/model_identity.h"
#include "backends/open_backend.h"
#include "journal/runner.h"

// What a job needs to know of its model, on the command line or in Python.
namespace ommat {

// What is not given suits this kind of backend.
RunOptions job_run_options(const ModelOptions& model, std::optional<std::size_t> in_flight,
                           std::optional<double> stall_seconds);

// A job's model, which is opened only if something is left to ask.
class JobModel {
 public:
  // Sets the memory budget at once, since thumbnails need it even if the model is never opened.
  JobModel(ModelOptions options, std::size_t window, std::stop_token stop);

  // All that affects answers, as far as `lookup` can tell. `stored` is what the job's journal has.
  [[nodiscard]] Settings settings(const Settings& stored, ModelLookup lookup);

  // Call settings() first, so that it opens the job's own commit.
  Backend& backend();

  // For a model that the caller has open, and keeps open.
  void use(Backend& backend) { backend_ = &backend; }

 private:
  [[nodiscard]] Settings own_settings(const Settings& stored, ModelLookup lookup);

  ModelOptions options_;
  std::size_t window_;
  std::stop_token stop_;
  ModelIdentity identity_;
  std::unique_ptr<Backend> opened_;
  Backend* backend_ = nullptr;
};

}  // namespace ommat
