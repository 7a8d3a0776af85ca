#pragma once

#include "backends/open_backend.h"
#include "base/fork.h"
#include "base/request.h"

namespace ommat {

// Python's options for each question and its answer: `_core.Asking`. `_core.ModelOptions` is ModelOptions itself.
struct Asking {
  Request request;  // with the system prompt as its only message
  Detail detail = Detail::automatic;
  FrameChoice frames;
  std::vector<PageRange> pages;
  bool markdown = false;
};

// Must be made with the GIL held.
class OpenModel {
 public:
  OpenModel(const ModelOptions& model, const std::string& api_key);

  // Throws if the files are no longer those that were loaded, since a job knows its model by them.
  [[nodiscard]] const ModelOptions& options_for_job() const;
  [[nodiscard]] Backend& backend() const;

 private:
  ModelOptions options_;
  std::optional<std::string> files_version_;
  ProcessOwned<Backend> backend_;
};

}  // namespace ommat
