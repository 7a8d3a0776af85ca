#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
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
  std::string body;  // from canonical_upstream_body(), or empty
  // Hears each thing once, such as a field that a server refuses. It is called on any of the backend's threads.
  std::function<void(std::string_view)> on_note;
};

// Checks a JSON object of fields to merge into each request, and gives it with sorted keys; empty if it has none.
// `name` says in an error whose text it is.
std::string canonical_upstream_body(std::string_view text, std::string_view name);

// Throws if none of the servers answers. `stop` interrupts the asking.
std::unique_ptr<Backend> open_upstream_backend(const UpstreamOptions& options, const std::stop_token& stop = {});

}  // namespace ommat
