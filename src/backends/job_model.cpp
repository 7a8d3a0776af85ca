#include "backends/job_model.h"

#include <algorithm>
#include <filesystem>

namespace ommat {

std::size_t job_window(const ModelOptions& model, std::optional<std::size_t> given) {
  constexpr std::size_t kForEngine = 8;
  constexpr std::size_t kForEachUpstream = 24;  // the places that a client leaves to the bulk lane
  if (given) return *given;
  return model.upstreams.empty() ? kForEngine : std::min(kForEachUpstream * model.upstreams.size(), kMaxInFlight);
}

BackendOptions job_backend_options(const ModelOptions& model, std::size_t window) {
  BackendOptions options;
  // The client keeps a quarter of its places for interactive requests.
  const std::size_t places = divide_up(4 * window, 3 * std::max<std::size_t>(model.upstreams.size(), 1));
  options.upstream.max_in_flight = std::clamp(places, options.upstream.max_in_flight, kMaxInFlight);
  return options;
}

std::map<std::string, std::string> settings_of(const ModelOptions& model, const Backend* backend) {
  if (!model.upstreams.empty()) {
    if (!model.name && backend == nullptr) return {};
    return {{"--model", model.name ? *model.name : backend->model_name()}};
  }
  const std::string name = model.name.value_or(kDefaultModel);
  std::error_code no_folder;
  const std::filesystem::path folder = std::filesystem::canonical(name, no_folder);
  return {{"--model", no_folder ? name : folder.string()},
          {"--precision", model.precision == Precision::f32 ? "f32" : "fast"},
          {"--weights", model.tuning.weights == WeightBits::four ? "q4" : "q8"},
          {"--max-pixels", model.tuning.max_pixels ? std::to_string(*model.tuning.max_pixels) : ""}};
}

}  // namespace ommat
