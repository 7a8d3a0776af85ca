#include "backends/open_embedder.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "admission/memory_budget.h"
#include "base/option.h"
#include "models/family.h"
#include "models/siglip.h"
#include "terminal/progress.h"

namespace ommat {

bool is_embedding_model(const ModelOptions& model, const std::stop_token& stop) {
  if (!model.name || !model.upstreams.empty()) return false;
  std::optional<std::filesystem::path> with_config;
  const auto end_download = [&with_config](const std::filesystem::path& folder) {
    with_config = folder;
    throw cancelled();
  };
  try {
    with_config = resolve_model(*model.name, {.on_config = end_download, .stop = stop});
  } catch (const Error&) {
    if (stop.stop_requested()) throw;
  }
  try {
    return with_config && Siglip::runs(read_model_config(*with_config));
  } catch (const Error&) {
    return false;
  }
}

std::unique_ptr<Embedder> open_embedder(const ModelOptions& model, const std::stop_token& stop, FirstTower first) {
  if (model.media_memory) media_budget().set_budget(*model.media_memory);
  const std::string name = model.name.value_or(kDefaultEmbedder);
  const HubOptions hub{.on_progress = download_bar(), .on_config = Siglip::read_config, .stop = stop};
  return open_local_embedder(model.folder ? *model.folder : resolve_model(name, hub), name, model.precision,
                             model.threads, first, stop);
}

ModelOptions embedder_of(const Settings& settings, ModelOptions model, const std::stop_token& stop) {
  const std::string own_name = setting_named(settings, option::kEmbedder.flag);
  if (own_name.empty()) {
    throw bad_input("the embeddings do not say which model made them; embed the source again, into a new folder");
  }
  model.precision = precision_named(setting_named(settings, option::kPrecision.flag));
  ModelIdentity identity(option::kEmbedder, model.name.value_or(own_name));
  const Settings found = identity.settings(settings, stop);
  model.folder = identity.folder();
  if (!model.name && !model.folder) {
    model.name = pinned_model_name(option::kEmbedder, settings).value_or(own_name);
    return model;
  }
  if (const std::string changes = describe_changes(settings, found); !changes.empty()) {
    throw bad_input("the embeddings were made by another model ({}); name that one with {}, or embed the source again",
                    changes, option::kEmbedder);
  }
  if (!model.name) model.name = own_name;
  return model;
}

JobEmbedder::JobEmbedder(ModelOptions options, std::stop_token stop)
    : options_(std::move(options)),
      stop_(std::move(stop)),
      identity_(option::kEmbedder, options_.name.value_or(kDefaultEmbedder), options_.folder) {}

Settings JobEmbedder::settings(const Settings& stored, ModelLookup lookup) {
  Settings settings = identity_.settings(stored, lookup, [this] { embedder(); }, stop_);
  settings[option::kPrecision.flag] = name_of(options_.precision);
  return settings;
}

Embedder& JobEmbedder::embedder() {
  if (!embedder_) {
    options_.folder = identity_.folder();
    embedder_ = open_embedder(options_, stop_);
  }
  return *embedder_;
}

EmbedOptions JobEmbedder::job_options(std::filesystem::path out, std::optional<std::size_t> in_flight) {
  // One batch runs while the next is decoded.
  const std::size_t window = in_flight.value_or(std::min(2 * embedding_batch(options_.threads), kMaxWindow));
  return {.plan = {.out = std::move(out), .run = {.window = window}},
          .model = std::bind_front(&JobEmbedder::settings, this),
          .embedder = std::bind_front(&JobEmbedder::embedder, this)};
}

}  // namespace ommat
