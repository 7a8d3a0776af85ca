#include "cli/open_backend.h"

#include <cstdlib>

#include "cli/terminal.h"
#include "models/family.h"
#include "storage/hub.h"

namespace ommat {

std::unique_ptr<Backend> open_backend(const ModelOptions& model, EngineOptions engine, UpstreamOptions upstream,
                                      const std::stop_token& stop, const std::function<void()>& before_download) {
  if (!model.upstreams.empty()) {
    upstream.urls = model.upstreams;
    upstream.model = model.name;
    if (const char* key = std::getenv("OMMAT_UPSTREAM_KEY"); key != nullptr && upstream.api_key.empty())
      upstream.api_key = key;
    return open_upstream_backend(upstream, stop);
  }

  const std::string name = model.name.value_or(kDefaultModel);
  DownloadBar bar;
  const auto check = [&](const std::filesystem::path& folder) {
    const ModelFiles of_known_architecture(folder);
    if (before_download) before_download();
  };
  const HubOptions hub{
      .on_progress = [&](const DownloadProgress& p) { bar.update(p); }, .on_config = check, .stop = stop};
  engine.precision = model.precision;
  engine.threads = model.threads;
  return open_local_backend(resolve_model(name, hub), name, engine, stop);
}

}  // namespace ommat
