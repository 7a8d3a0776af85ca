#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "storage/http.h"
#include "storage/stored_file.h"

namespace ommat {

// The server behind a remote store. The store and its files share it.
class RemoteServer {
 public:
  explicit RemoteServer(const StoreOptions& options) : stop_(options.stop), max_retries_(options.max_retries) {}
  virtual ~RemoteServer() = default;

  // A GET of one file, with the credentials.
  [[nodiscard]] virtual HttpRequest request_for(const std::string& path) const = 0;
  [[nodiscard]] virtual bool is_not_found(const HttpResponse& response) const = 0;
  // Why the server turned down a request about `name`, and what to do about it.
  [[nodiscard]] virtual Error error_for(const HttpResponse& response, const std::string& name) const = 0;
  // Whether a path's content can never change.
  [[nodiscard]] virtual bool is_pinned() const { return false; }
  // Whether that URL redirects to a link that is signed for any Range that it is asked with, and for no other.
  [[nodiscard]] virtual bool signs_range(const std::string& /*url*/) const { return false; }
  // The file's version, if the server names it in a redirect. The store that this leads to has an ETag of its own.
  [[nodiscard]] virtual std::string linked_version(const HttpResponse& /*redirect*/) const { return ""; }

  // As with_retries(), but throws if the status is still temporary at the end.
  HttpResponse retry(const std::string& name, const std::function<HttpResponse()>& attempt,
                     const std::stop_token& stop = {}, const std::uint64_t& progress = 0) const;
  // One try, on a connection from this process's pool.
  HttpResponse send(HttpRequest request, const std::stop_token& stop = {}) const;

  struct ApiResponse {
    HttpResponse response;
    std::string body;
  };
  // Reads the whole body, with retries.
  ApiResponse call_api(const std::string& name, const std::function<HttpRequest()>& make_request) const;

  [[nodiscard]] TrafficCounters& counters() const { return counters_; }

 protected:
  [[nodiscard]] const std::stop_token& stop() const { return stop_; }

  // Updates the settings from an error response, and says whether `request` would now be sent differently.
  [[nodiscard]] virtual bool adapt_to(const HttpRequest& /*request*/, const HttpResponse& /*response*/) const {
    return false;
  }

 private:
  void check_stops(const std::stop_token& stop) const;

  std::stop_token stop_;
  int max_retries_;
  mutable TrafficCounters counters_;
  mutable std::atomic<bool> reached_ = false;
};

// Null if the server has no such file.
std::shared_ptr<const StoredFile> find_remote_file(const std::shared_ptr<const RemoteServer>& server,
                                                   const std::string& path, const std::string& name);

}  // namespace ommat
