#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "base/descriptor.h"
#include "storage/http.h"
#include "storage/hub_names.h"

namespace ommat::hub {

// Asks the Hub about one model's files and downloads them, trying again where that may help.
class Client {
 public:
  Client(ModelName model, std::stop_token stop);

  // Nothing if the repository has no such file.
  std::optional<RemoteFile> find(const std::string& revision, const std::string& name);

  // Appends the rest of `file` to `part`, which is open for appending. Reports how much `part` holds as it grows.
  void download(const RemoteFile& file, const Descriptor& part, const std::function<void(std::uint64_t)>& on_progress);

 private:
  [[nodiscard]] HttpRequest request_for(HttpMethod method, const std::string& revision, const std::string& name) const;
  // `attempt` sends once. A try that raises `gained` does not count as a failure.
  HttpResponse retry(const std::function<HttpResponse()>& attempt, const std::uint64_t& gained = 0);
  [[nodiscard]] Error refusal(const HttpResponse& response, const std::string& name) const;

  ModelName model_;
  std::stop_token stop_;
  std::string endpoint_;
  std::optional<std::string> token_;
  std::chrono::seconds stall_timeout_;
  HttpClient http_;
  bool reached_ = false;
  bool found_one_ = false;
};

}  // namespace ommat::hub
