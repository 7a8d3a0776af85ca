#include "backends/open_backend.h"

#include "admission/memory_budget.h"
#include "base/option.h"
#include "base/variables.h"
#include "markdown/page_request.h"
#include "models/family.h"
#include "terminal/progress.h"

namespace ommat {

void default_to_document_model(ModelOptions& model) {
  if (!model.name && model.upstreams.empty()) model.name = kDefaultDocumentModel;
}

std::unique_ptr<Backend> open_backend(const ModelOptions& model, BackendOptions options, const std::stop_token& stop) {
  if (model.media_memory) media_budget().set_budget(*model.media_memory);
  if (!model.upstreams.empty()) {
    UpstreamOptions& upstream = options.upstream;
    upstream.urls = model.upstreams;
    upstream.model = model.name;
    if (!model.upstream_body.empty()) upstream.body = model.upstream_body;
    if (!model.api_key.empty()) upstream.api_key = model.api_key;
    if (upstream.api_key.empty()) upstream.api_key = first_variable({"OMMAT_UPSTREAM_KEY"}).value_or("");
    if (!upstream.on_note) upstream.on_note = print_note;
    return open_upstream_backend(upstream, stop);
  }
  if (!model.upstream_body.empty()) {
    throw bad_input("{} is only for an {}; name one, or leave it out", option::kUpstreamBody, option::kUpstream);
  }

  const std::string name = model.name.value_or(kDefaultModel);
  const auto check = [&](const std::filesystem::path& folder) {
    const ModelFiles of_known_architecture(folder);
    if (options.before_download) options.before_download();
  };
  const HubOptions hub{.on_progress = download_bar(), .on_config = check, .stop = stop};
  options.engine.precision = model.precision;
  options.engine.tuning = model.tuning;
  if (model.kv_memory) options.engine.kv_bytes = model.kv_memory;
  options.engine.drafts = model.drafts;
  options.engine.threads = model.threads;
  return open_local_backend(model.folder ? *model.folder : resolve_model(name, hub), name, options.engine, stop);
}

}  // namespace ommat
