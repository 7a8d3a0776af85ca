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
};

// Must be made with the GIL held.
class OpenModel {
 public:
  OpenModel(const ModelOptions& model, const std::string& api_key);

  [[nodiscard]] const ModelOptions& options() const { return options_; }
  [[nodiscard]] Backend& backend() const;

 private:
  ModelOptions options_;
  ProcessOwned<Backend> backend_;
};

}  // namespace ommat
