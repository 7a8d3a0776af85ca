#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "storage/http.h"

namespace ommat::upstream {

struct ListedModel {
  std::string name;
  std::optional<std::size_t> context_length;
  bool is_owned_by_ommat = false;
};

// One server: how to address it, and how to read its refusals. Any thread may use it.
class Endpoint {
 public:
  Endpoint(const std::string& url, std::string api_key);

  // Its address without secrets.
  [[nodiscard]] const std::string& name() const { return name_; }

  // For a path under /v1, with the key. It follows no redirect, so neither the key nor a prompt goes elsewhere.
  [[nodiscard]] HttpRequest request(HttpMethod method, std::string_view path) const;

  [[nodiscard]] std::vector<ListedModel> list_models(const std::stop_token& stop) const;

  // By its list of models, which is asked for unless it has been read once.
  [[nodiscard]] bool is_ommat(const std::stop_token& stop) const;

  [[nodiscard]] Error refusal(const HttpResponse& response) const;
  // For an object in OpenAI's error shape, or one of its dialects. The status is 0 inside a stream.
  [[nodiscard]] Error refusal(int status, const Json& body) const;

  // The server's own message, cut short and without the key or control characters.
  [[nodiscard]] std::string quote(std::string words) const;

  // Whether any of its streams had event ids. Only such a server keeps generating after a connection closes.
  std::atomic<bool> sends_event_ids = false;

 private:
  enum class Vendor { unknown, ommat, other };

  mutable std::atomic<Vendor> vendor_ = Vendor::unknown;
  std::string base_;
  std::string name_;
  std::string api_key_;
};

}  // namespace ommat::upstream
