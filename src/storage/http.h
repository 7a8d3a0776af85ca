#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/error.h"
#include "storage/address.h"

namespace ommat {

inline constexpr int kMaxRedirects = 10;
inline constexpr std::size_t kMaxErrorBodyBytes = 16384;

// Names are in lower case.
using HttpHeaders = std::map<std::string, std::string, std::less<>>;

struct HttpResponse {
  int status = 0;
  HttpHeaders headers;
  std::string error_body;  // The start of the body, when the status is not 2xx.
  std::string url;         // Where the redirects led.

  [[nodiscard]] bool ok() const { return status / 100 == 2; }
  // Empty if absent.
  [[nodiscard]] std::string_view header(std::string_view lower_case_name) const;
  [[nodiscard]] std::optional<std::uint64_t> content_length() const;
  // Without its quotes or weak marker.
  [[nodiscard]] std::string etag(std::string_view header_name = "etag") const;
};

enum class HttpMethod { get, head, post, put, remove };

// libcurl signs the request with these, by AWS Signature Version 4.
struct S3Signer {
  std::string region;
  std::string key_id;
  std::string secret;
  std::string session_token;
};

// The callbacks run on the caller's thread. What they throw ends the transfer and comes out of send().
struct HttpRequest {
  HttpMethod method = HttpMethod::get;
  std::string url;
  HttpHeaders headers;  // Authorization and Cookie are dropped at a redirect to another scheme, host or port.
  std::string body;
  std::optional<S3Signer> signer;  // Dropped at such a redirect too.
  std::string ca_bundle;           // In the place of the one that the environment names.

  std::chrono::milliseconds connect_timeout = std::chrono::seconds(15);
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(30);  // The longest silence once connected.
  std::optional<std::chrono::steady_clock::time_point> deadline;       // For the whole, redirects included.
  std::stop_token stop;
  std::function<void()> on_poll;  // Runs at least 20 times a second.
  // Lets a fork() wait until libcurl and OpenSSL hold no lock. The callbacks below must then never block.
  bool delays_fork = false;

  // Checks each address just before it is connected to, at every redirect too. With it, no proxy is used and no
  // connection is reused, since either would bypass the check.
  std::function<bool(const IpAddress&)> may_connect;

  // Whether the Range header is kept from this URL. It still goes to those that the URL redirects to.
  std::function<bool(const std::string&)> withholds_range;

  // Sees each redirect; false makes that the answer. Without it all are followed.
  std::function<bool(const HttpResponse&)> should_follow;
  // These two see only a 2xx answer: its head once, then its body in pieces.
  std::function<void(const HttpResponse&)> on_head;
  std::function<void(ByteView)> on_body;
};

// Points `request` at a URL that a server gave. Its credentials are dropped unless scheme, host and port are the same.
void redirect(HttpRequest& request, const std::string& url);

// No complete response arrived.
class NetworkError : public Error {
 public:
  enum class Kind {
    unreachable,  // no connection was made
    broken,       // it was reset, cut short or went silent
    rejected,     // trying again would not help: a bad certificate, a bad redirect
    forbidden,    // may_connect refused every address
  };

  NetworkError(Kind kind, const std::string& message) : Error(Fault::failure, message), kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// Speaks http and https only, and keeps connections open between requests. For one thread at a time.
// Honours the proxy variables, and SSL_CERT_FILE, CURL_CA_BUNDLE, REQUESTS_CA_BUNDLE and SSL_CERT_DIR.
class HttpClient {
 public:
  HttpClient();

  // An error status is an answer like any other, and is returned.
  HttpResponse send(const HttpRequest& request);

 private:
  std::unique_ptr<void, void (*)(void*)> connections_;
};

}  // namespace ommat
