#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/threads.h"
#include "engine/local_backend.h"
#include "hub/hub.h"
#include "models/tuning.h"
#include "upstream/upstream_backend.h"

namespace ommat {

inline constexpr const char* kDefaultModel = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct";

// The user's model options, on the command line or in Python.
struct ModelOptions {
  std::optional<std::string> name;
  std::optional<std::filesystem::path> folder;  // where `name` is known to lead
  std::vector<std::string> upstreams;
  std::string upstream_body;  // from canonical_upstream_body()
  std::string api_key;        // for upstreams, in place of OMMAT_UPSTREAM_KEY
  Precision precision = Precision::fast;
  ModelTuning tuning;
  std::optional<std::uint64_t> kv_memory;
  int threads = default_threads();
  std::optional<std::uint64_t> media_memory;  // the budget of the whole process for decoded media
  bool drafts = true;
};

struct BackendOptions {
  EngineOptions engine;
  UpstreamOptions upstream;
  std::function<void()> before_download;  // runs only if weights are about to be fetched, and may throw to prevent it
};

// For --markdown. An upstream is left to say which model it has.
void default_to_document_model(ModelOptions& model);

// The local engine, or the upstream servers if `model` names any. What `model` says wins over `options`. A download
// shows its progress.
std::unique_ptr<Backend> open_backend(const ModelOptions& model, BackendOptions options, const std::stop_token& stop);

}  // namespace ommat
