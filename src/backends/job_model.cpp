#include "backends/job_model.h"

#include <algorithm>
#include <utility>

#include "admission/memory_budget.h"
#include "base/option.h"

namespace ommat {

RunOptions job_run_options(const ModelOptions& model, std::optional<std::size_t> in_flight,
                           std::optional<double> stall_seconds) {
  constexpr std::size_t kFewest = 8;
  constexpr std::size_t kBulkSlots = 24;  // of the 32 that the engine has, or a client for each upstream
  // The engine cannot go silent, but may well take longer over one video.
  constexpr std::chrono::minutes kUpstreamStall(5);
  // An item for each thread, so that each can encode a tile of its own.
  RunOptions options{.window = std::clamp(static_cast<std::size_t>(model.threads), kFewest, kBulkSlots)};
  if (!model.upstreams.empty()) {
    options.window = std::min(kBulkSlots * model.upstreams.size(), kMaxWindow);
    options.stall_timeout = kUpstreamStall;
  }
  if (in_flight) options.window = *in_flight;
  if (stall_seconds)
    options.stall_timeout = std::chrono::duration_cast<Duration>(std::chrono::duration<double>(*stall_seconds));
  return options;
}

JobModel::JobModel(ModelOptions options, std::size_t window, std::stop_token stop)
    : options_(std::move(options)),
      window_(window),
      stop_(std::move(stop)),
      identity_(option::kModel, options_.name.value_or(kDefaultModel), options_.folder) {
  if (options_.media_memory) media_budget().set_budget(*options_.media_memory);
}

Settings JobModel::settings(const Settings& stored, ModelLookup lookup) {
  Settings settings = own_settings(stored, lookup);
  if (!options_.upstream_body.empty() || stored.contains(option::kUpstreamBody.flag)) {
    settings[option::kUpstreamBody.flag] = options_.upstream_body;
  }
  // Only what both sides have is compared, and the model's answers must not join those from embeddings.
  if (stored.contains(option::kEmbedder.flag)) settings[option::kEmbedder.flag] = "";
  return settings;
}

Settings JobModel::own_settings(const Settings& stored, ModelLookup lookup) {
  if (!options_.upstreams.empty()) {
    if (options_.name) return {{option::kModel.flag, *options_.name}};
    return lookup == ModelLookup::at_hand ? Settings() : Settings{{option::kModel.flag, backend().model_name()}};
  }
  Settings settings = identity_.settings(stored, lookup, [this] { backend(); }, stop_);
  const ModelTuning& tuning = options_.tuning;
  settings.insert({{option::kPrecision.flag, std::string(name_of(options_.precision))},
                   {option::kWeights.flag, tuning.weights == WeightBits::four ? "q4" : "q8"},
                   {option::kMaxPixels.flag, tuning.max_pixels ? std::to_string(*tuning.max_pixels) : ""}});
  return settings;
}

Backend& JobModel::backend() {
  if (backend_ == nullptr) {
    // The whole window must fit, though the client keeps a quarter of its slots for interactive requests.
    const std::size_t slots = divide_up(4 * window_, 3 * std::max<std::size_t>(options_.upstreams.size(), 1));
    UpstreamOptions upstream;
    upstream.max_in_flight = std::clamp(slots, upstream.max_in_flight, kMaxWindow);
    options_.folder = identity_.folder();
    opened_ = open_backend(options_, {.upstream = upstream}, stop_);
    backend_ = opened_.get();
  }
  return *backend_;
}

}  // namespace ommat
