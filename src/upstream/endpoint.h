#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "storage/http.h"
#include "upstream/refused_fields.h"
#include "upstream/upstream_backend.h"
#include "upstream/vendor.h"

namespace ommat::upstream {

struct ListedModel {
  std::string name;
  std::optional<std::size_t> context_length;
  Vendor vendor = Vendor::other;
};

// One server: how to address it, and how to read its refusals. Any thread may use it.
class Endpoint {
 public:
  Endpoint(const std::string& url, const UpstreamOptions& options);

  // Its address without secrets.
  [[nodiscard]] const std::string& name() const { return name_; }

  // For a path under its base, such as /v1, with the key. It follows no redirect, so neither the key nor a prompt goes
  // elsewhere.
  [[nodiscard]] HttpRequest request(HttpMethod method, std::string_view path) const;

  [[nodiscard]] std::vector<ListedModel> list_models(const std::stop_token& stop) const;

  // By its list of models, which is asked for unless it has been read once.
  [[nodiscard]] Vendor vendor(const std::stop_token& stop) const;

  // The user's own fields for each request.
  [[nodiscard]] const Json& extra_fields() const { return extra_fields_; }

  // Tells the user, unless that has been done. The clause follows the server's name.
  void note(const std::string& clause) const;

  [[nodiscard]] ErrorDetail error_detail(const HttpResponse& response) const;
  [[nodiscard]] Error refusal(const HttpResponse& response) const;
  // For an object in OpenAI's error shape, or one of its dialects. The status is 0 inside a stream.
  [[nodiscard]] Error refusal(int status, const Json& body) const;

  // The server's own message, cut short and without the key or control characters.
  [[nodiscard]] std::string sanitize(std::string message) const;

  // Whether any of its streams had event ids. Only such a server keeps generating after a connection closes.
  std::atomic<bool> sends_event_ids = false;
  // Whether any of its answers began with reasoning that only a closing tag marked.
  std::atomic<bool> thinks_unopened = false;
  RefusedFields refused_fields;

 private:
  mutable std::atomic<Vendor> vendor_ = Vendor::other;
  mutable std::atomic<bool> is_listed_ = false;
  std::string base_;
  std::string name_;
  std::string api_key_;
  Json extra_fields_;
  std::function<void(std::string_view)> on_note_;
  mutable std::mutex noting_;
  mutable std::set<std::string> noted_;
};

}  // namespace ommat::upstream
