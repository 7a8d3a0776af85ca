#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "base/descriptor.h"
#include "storage/hub_names.h"
#include "storage/hub_settings.h"

namespace ommat::hub {

// What has been written so far is not worth resuming.
class DamagedDownload : public Error {
 public:
  explicit DamagedDownload(const Error& error) : Error(error) {}
};

// Asks the Hub about one model's files and downloads them, trying again where that may help.
class Client {
 public:
  Client(ModelName model, std::stop_token stop) : model_(std::move(model)), stop_(std::move(stop)) {}

  // Nothing if the repository has no such file.
  std::optional<RemoteFile> find(const std::string& revision, const std::string& name);

  // Writes the rest of `file` to `part`, each byte at its own offset. Reports how much `part` holds as it grows.
  void download(const RemoteFile& file, const Descriptor& part, const std::function<void(std::uint64_t)>& on_progress);

 private:
  [[nodiscard]] std::string url_of(const std::string& revision, const std::string& name) const;
  [[nodiscard]] HttpRequest request_for(HttpMethod method, const std::string& revision, const std::string& name) const;
  HttpResponse send(const std::function<HttpRequest()>& make_request);
  HttpResponse retry(const std::function<HttpResponse()>& attempt, const std::uint64_t& progress = 0);
  [[nodiscard]] Error error_for(const HttpResponse& response, const std::string& name) const;

  ModelName model_;
  std::stop_token stop_;
  Settings hub_ = Settings::load();
  HttpClient http_;
  std::atomic<bool> reached_ = false;
  bool repository_exists_ = false;
};

}  // namespace ommat::hub
