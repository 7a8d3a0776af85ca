#include "backends/job_model.h"

#include <algorithm>
#include <filesystem>

#include "base/option.h"

namespace ommat {

std::size_t job_window(const ModelOptions& model, std::optional<std::size_t> given) {
  constexpr std::size_t kForEngine = 8;
  constexpr std::size_t kForEachUpstream = 24;  // the slots that a client leaves to the bulk lane
  if (given) return *given;
  return model.upstreams.empty() ? kForEngine : std::min(kForEachUpstream * model.upstreams.size(), kMaxWindow);
}

BackendOptions job_backend_options(const ModelOptions& model, std::size_t window) {
  BackendOptions options;
  // The client keeps a quarter of its slots for interactive requests.
  const std::size_t slots = divide_up(4 * window, 3 * std::max<std::size_t>(model.upstreams.size(), 1));
  options.upstream.max_in_flight = std::clamp(slots, options.upstream.max_in_flight, kMaxWindow);
  return options;
}

Settings settings_of(const ModelOptions& model) {
  if (!model.upstreams.empty()) return model.name ? Settings{{option::kModel.flag, *model.name}} : Settings();
  const std::string name = model.name.value_or(kDefaultModel);
  std::error_code no_folder;
  const std::filesystem::path folder = std::filesystem::canonical(name, no_folder);
  return {{option::kModel.flag, no_folder ? name : folder.string()},
          {option::kPrecision.flag, model.precision == Precision::f32 ? "f32" : "fast"},
          {option::kWeights.flag, model.tuning.weights == WeightBits::four ? "q4" : "q8"},
          {option::kMaxPixels.flag, model.tuning.max_pixels ? std::to_string(*model.tuning.max_pixels) : ""}};
}

}  // namespace ommat
