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
class Site {
 public:
  explicit Site(const StoreOptions& options) : stop_(options.stop), max_retries_(options.max_retries) {}
  virtual ~Site() = default;

  // A GET of one file, with the credentials.
  [[nodiscard]] virtual HttpRequest request_for(const std::string& path) const = 0;
  [[nodiscard]] virtual bool says_absent(const HttpResponse& response) const = 0;
  // Why the server turned down a request about `name`, and what to do about it.
  [[nodiscard]] virtual Error refusal(const HttpResponse& response, const std::string& name) const = 0;
  // Whether a path's content can never change.
  [[nodiscard]] virtual bool is_pinned() const { return false; }

  // Calls `attempt` until it gives an answer that is worth returning; one that stays temporary is thrown. A try that
  // raises `gained` does not count as a failure.
  HttpResponse retry(const std::string& name, const std::function<HttpResponse()>& attempt,
                     const std::stop_token& stop = {}, const std::uint64_t& gained = 0) const;
  // One try, on a connection from this process's pool.
  HttpResponse send(HttpRequest request, const std::stop_token& stop = {}) const;

  struct Page {
    HttpResponse response;
    std::string body;
  };
  // A whole answer of an API, with retries.
  Page ask(const std::string& name, const std::function<HttpRequest()>& make_request) const;

  [[nodiscard]] Meter& meter() const { return meter_; }

 protected:
  // Whether the site learnt from this refusal of `request` how to ask better.
  [[nodiscard]] virtual bool learns_from(const HttpRequest& /*request*/, const HttpResponse& /*response*/) const {
    return false;
  }

 private:
  void check_stops(const std::stop_token& stop) const;

  std::stop_token stop_;
  int max_retries_;
  mutable Meter meter_;
  mutable std::atomic<bool> reached_ = false;
};

// Null if the site has no such file.
std::shared_ptr<const StoredFile> find_remote_file(const std::shared_ptr<const Site>& site, const std::string& path,
                                                   const std::string& name);

}  // namespace ommat
