#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/backend.h"
#include "policy/batcher.h"

namespace ommat {

struct UpstreamOptions {
  std::vector<std::string> urls;     // of OpenAI-compatible servers, with or without /v1
  std::optional<std::string> model;  // by default, the first that they list
  std::string api_key;
  std::size_t max_in_flight = 32;  // on each
  BatcherLimits batcher;
};

// Throws if none of the servers answers. `stop` interrupts the asking.
std::unique_ptr<Backend> open_upstream_backend(const UpstreamOptions& options, const std::stop_token& stop = {});

}  // namespace ommat
