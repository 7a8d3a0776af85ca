#include <algorithm>
#include <memory>
#include <string>

#include "storage/remote_server.h"
#include "storage/url.h"

namespace ommat {
namespace {

class WebServer final : public RemoteServer {
 public:
  WebServer(const std::string& url, const StoreOptions& options) : RemoteServer(options) {
    const std::string sent = spaces_encoded(std::string_view(url).substr(0, url.find('#')));
    const std::size_t query = std::min(sent.find('?'), sent.size());
    folder_ = sent.substr(0, query);
    query_ = sent.substr(query);
  }

  [[nodiscard]] HttpRequest request_for(const std::string& path) const override {
    return {.url = join_path(folder_, percent_encode_path(path)) + query_};
  }

  [[nodiscard]] bool is_not_found(const HttpResponse& response) const override {
    return response.status == 404 || response.status == 410;
  }

  [[nodiscard]] Error error_for(const HttpResponse& response, const std::string& name) const override {
    const bool denied = response.status == 401 || response.status == 403;
    return {response.status >= 500 ? Fault::failure : Fault::bad_input,
            fmt::format("{}: the server answered HTTP {}; check the address{}", name, response.status,
                        denied ? ", and that it needs no sign-in and has not expired" : "")};
  }

  // Unlike shown_url(), it is never cut short.
  [[nodiscard]] std::string without_credentials() const {
    std::string url = without_secrets(folder_);
    if (url.ends_with('/')) url.pop_back();
    return url;
  }

 private:
  std::string folder_;
  std::string query_;  // Goes with every file: it may hold a signature for the whole folder.
};

class HttpStore final : public Store {
 public:
  HttpStore(const std::string& url, const StoreOptions& options) : server_(std::make_shared<WebServer>(url, options)) {}

  [[nodiscard]] SharedSource find(std::string_view path) const override {
    const std::string inner = inner_path(*this, path);
    return find_remote_file(server_, inner, name_of(inner));
  }

  [[nodiscard]] bool can_list() const override { return false; }

  void list(std::string_view folder, const Visitor& /*visit*/) const override {
    throw bad_input("{}: a web server's folder cannot be listed; name its files in a table, or use s3:// or hf://",
                    name_of(folder));
  }

  [[nodiscard]] std::string name() const override { return shown_url(pinned_location()); }
  [[nodiscard]] std::string pinned_location() const override { return server_->without_credentials(); }
  [[nodiscard]] Traffic traffic() const override { return server_->counters().traffic(); }

 private:
  std::shared_ptr<const WebServer> server_;
};

}  // namespace

SharedStore open_http_store(const std::string& url, const StoreOptions& options) {
  return std::make_shared<HttpStore>(url, options);
}

}  // namespace ommat
