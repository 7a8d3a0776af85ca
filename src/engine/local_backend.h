#pragma once

#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/backend.h"
#include "kernels/precision.h"
#include "models/tuning.h"
#include "policy/batcher.h"
#include "policy/embedding_cache.h"

namespace ommat {

struct EngineOptions {
  Precision precision = Precision::fast;
  ModelTuning tuning;
  int threads = 1;
  std::optional<std::uint64_t> kv_bytes;  // by default one whole context, but from 1 GiB to 2 GiB
  std::uint64_t embedding_bytes = kDefaultEmbeddingBudget;
  std::size_t max_sequences = 32;  // running at once; each choice is one
  BatcherLimits batcher;
  bool drafts = true;                       // speculative decoding, which changes no answer
  std::vector<std::string> pinned_systems;  // system prompts that are prefilled at the start, shared and never evicted
};

// Loads the checkpoint in `folder`, to answer under `name`. `stop` interrupts the loading.
std::unique_ptr<Backend> open_local_backend(const std::filesystem::path& folder, const std::string& name,
                                            const EngineOptions& options, const std::stop_token& stop = {});

}  // namespace ommat
