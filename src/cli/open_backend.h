#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "cli/commands.h"
#include "engine/local_backend.h"
#include "upstream/upstream_backend.h"

namespace ommat {

// The local engine, or the upstream servers if `model` names any. The flags in `model` win over the other options.
// `before_download` runs only if weights are about to be fetched, and may throw to spare that wait.
std::unique_ptr<Backend> open_backend(const ModelOptions& model, EngineOptions engine, UpstreamOptions upstream,
                                      const std::stop_token& stop, const std::function<void()>& before_download = {});

}  // namespace ommat
