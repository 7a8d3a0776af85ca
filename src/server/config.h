#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/hash.h"
#include "engine/local_backend.h"
#include "policy/rate_limiter.h"
#include "server/downloads.h"
#include "server/http/http_server.h"
#include "server/openai/api.h"
#include "upstream/upstream_backend.h"

namespace ommat {

struct KeyLimits {
  RateLimits direct;
  RateLimits batch_lines;
};

struct ApiKey {
  std::string name;
  Fingerprint digest{};  // The key itself is not kept, so it cannot be shown.
  KeyLimits limits;
};

struct BatchLimits {
  std::uint64_t max_file_bytes = kGiB;
  std::uint64_t max_stored_bytes = 32 * kGiB;  // of one key
  std::optional<std::size_t> in_flight;        // of one batch
};

// All that the operator can set; docs/server.md explains each.
struct ServerConfig {
  std::vector<ApiKey> keys;
  KeyLimits default_limits;
  bool metrics_need_key = false;
  std::size_t default_max_tokens = 1024;
  std::size_t max_queue = 256;
  std::size_t max_decodes = 2;
  std::optional<std::uint64_t> media_memory;
  std::uint64_t body_memory = 512 * kMiB;
  Duration drain_timeout = std::chrono::seconds(25);  // Kubernetes kills after 30
  HttpLimits http;
  DownloadLimits downloads;
  StoreLimits store;
  BatchLimits batches;
  EngineOptions engine;
  UpstreamOptions upstream;
};

// An error gives the file and the line. It quotes nothing from the file, since anything there may be a key.
ServerConfig read_config(const std::filesystem::path& path);

}  // namespace ommat
