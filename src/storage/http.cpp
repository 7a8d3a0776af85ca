#include "storage/http.h"

#include <curl/curl.h>
#include <sys/socket.h>

#include <array>
#include <exception>
#include <new>
#include <utility>

#include "base/ascii.h"
#include "base/fork.h"
#include "base/time.h"
#include "base/variables.h"
#include "storage/certificates.h"
#include "storage/url.h"

namespace ommat {
namespace {

using Kind = NetworkError::Kind;

// Bounds how late a stop or a stall is noticed.
constexpr int kPollMilliseconds = 50;
constexpr long kReceiveBufferBytes = 256L * 1024;

// What a redirect may change.
struct Hop {
  HttpMethod method;
  std::string url;
  HttpHeaders headers;
  std::optional<S3Signer> signer;
};

template <typename Message>
void retarget(Message& message, const std::string& url) {
  if (!same_origin(message.url, url)) {
    for (const char* name : {"authorization", "cookie", "host"}) message.headers.erase(name);
    message.signer.reset();
  }
  message.url = url;
}

// One request and its answer. Redirects are not left to libcurl, so that each can be checked.
class Transfer {
 public:
  Transfer(CURLM* connections, const HttpRequest& request, const Hop& hop)
      : connections_(connections), request_(request), shown_(shown_url(hop.url)) {
    if (!handle_) throw std::bad_alloc();
    response_.url = hop.url;
    set_message(hop);
    set_transport();
    if (request_.may_connect) set_guard();
    curl_multi_add_handle(connections_, handle_.get());
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    const ForkDelay delay(request_.delays_fork);
    curl_multi_remove_handle(connections_, handle_.get());
  }

  HttpResponse run() {
    while (true) {
      if (request_.stop.stop_requested()) throw cancelled();
      if (request_.on_poll) request_.on_poll();
      int count = 0;
      const CURLMcode state = perform(count);
      if (thrown_) std::rethrow_exception(thrown_);
      if (error_body_full_) return response_;
      if (state != CURLM_OK) throw failure("{}: {}", shown_, curl_multi_strerror(state));
      if (const CURLMsg* done = curl_multi_info_read(connections_, &count)) {
        if (done->data.result != CURLE_OK) fail(done->data.result);
        return response_;
      }
      check_for_stall();
      check_deadline();
      curl_multi_poll(connections_, nullptr, 0, kPollMilliseconds, nullptr);
    }
  }

 private:
  CURLMcode perform(int& running) {
    const ForkDelay delay(request_.delays_fork);
    return curl_multi_perform(connections_, &running);
  }

  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle_.get(), option, value);
  }

  void set_message(const Hop& hop) {
    set(CURLOPT_URL, hop.url.c_str());
    set(CURLOPT_USERAGENT, "ommat/" OMMAT_VERSION);
    if (hop.method == HttpMethod::head) set(CURLOPT_NOBODY, 1L);
    if (hop.method == HttpMethod::remove) set(CURLOPT_CUSTOMREQUEST, "DELETE");
    if (hop.method == HttpMethod::put) set(CURLOPT_CUSTOMREQUEST, "PUT");
    if (hop.signer) set_signer(*hop.signer);
    if (hop.method == HttpMethod::post || hop.method == HttpMethod::put) {
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body.size()));
      set(CURLOPT_POSTFIELDS, request_.body.data());
      add_header("expect:");  // Saves a round trip before a large body.
    }
    for (const auto& [name, value] : hop.headers) {
      if (name == "accept-encoding") {
        // Set in this way, it is not signed. Google Cloud Storage rewrites it before it checks a signature.
        set(CURLOPT_ACCEPT_ENCODING, value.c_str());
        set(CURLOPT_HTTP_CONTENT_DECODING, 0L);
      } else if (name != "range" || !request_.withholds_range || !request_.withholds_range(hop.url)) {
        add_header(fmt::format("{}: {}", name, value));
      }
    }
    set(CURLOPT_HTTPHEADER, headers_.get());
  }

  void set_signer(const S3Signer& signer) {
    set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", signer.region).c_str());
    set(CURLOPT_USERNAME, signer.key_id.c_str());
    set(CURLOPT_PASSWORD, signer.secret.c_str());
    if (!signer.session_token.empty()) add_header("x-amz-security-token: " + signer.session_token);
  }

  void add_header(const std::string& line) {
    if (line.find_first_of("\r\n") != std::string::npos) {
      throw bad_input("{}: a request header holds a line break; remove it", shown_);
    }
    curl_slist* list = curl_slist_append(headers_.get(), line.c_str());
    if (list == nullptr) throw std::bad_alloc();
    if (!headers_) headers_.reset(list);
  }

  void set_transport() {
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_QUICK_EXIT, 1L);  // A stop does not wait for a slow name lookup.
    set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(request_.connect_timeout.count()));
    set(CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_ERRORBUFFER, reason_.data());
    set(CURLOPT_HEADERFUNCTION, &receive<&Transfer::take_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &receive<&Transfer::take_body>);
    set(CURLOPT_WRITEDATA, this);
    static const auto installed = find_certificates(curl_version_info(CURLVERSION_NOW)->cainfo);
    const auto named = first_variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"});
    const char* bundle = named ? named->c_str() : installed ? installed->c_str() : nullptr;
    set(CURLOPT_CAINFO, bundle);
    set(CURLOPT_PROXY_CAINFO, bundle);
    if (!request_.ca_bundle.empty()) set(CURLOPT_CAINFO, request_.ca_bundle.c_str());
    if (const auto folder = first_variable({"SSL_CERT_DIR"})) set(CURLOPT_CAPATH, folder->c_str());
  }

  void set_guard() {
    set(CURLOPT_PROXY, "");
    set(CURLOPT_FRESH_CONNECT, 1L);
    set(CURLOPT_OPENSOCKETFUNCTION, &open_socket);
    set(CURLOPT_OPENSOCKETDATA, this);
  }

  // After a refusal, libcurl tries the host's next address.
  static curl_socket_t open_socket(void* self, curlsocktype /*purpose*/, curl_sockaddr* target) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      const std::optional<IpAddress> address = address_of(target->addr);
      if (address && transfer.request_.may_connect(*address)) {
        transfer.address_accepted_ = true;
        return ::socket(target->family, target->socktype | SOCK_CLOEXEC, target->protocol);
      }
      transfer.address_refused_ = true;
    } catch (...) {
      transfer.thrown_ = std::current_exception();
    }
    return CURL_SOCKET_BAD;
  }

  // An exception must not unwind through libcurl.
  template <void (Transfer::*take)(std::string_view)>
  static std::size_t receive(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      if (transfer.request_.stop.stop_requested()) throw cancelled();
      (transfer.*take)({data, size});
      transfer.last_activity_ = Clock::now();
      return transfer.error_body_full_ ? CURL_WRITEFUNC_ERROR : size;
    } catch (...) {
      transfer.thrown_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  void take_header(std::string_view line) {
    if (head_ended_) return;  // A trailer.
    const std::size_t colon = line.find(':');
    if (line.starts_with("HTTP/")) {
      response_.headers.clear();
    } else if (colon != std::string_view::npos) {
      response_.headers[ascii::lower(line.substr(0, colon))] = ascii::trim(line.substr(colon + 1));
    } else if (ascii::trim(line).empty()) {
      long status = 0;
      curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
      response_.status = static_cast<int>(status);
      head_ended_ = status >= 200;
      if (response_.ok() && request_.on_head) request_.on_head(response_);
    }
  }

  void take_body(std::string_view piece) {
    if (response_.ok()) {
      if (request_.on_body) request_.on_body(as_bytes(piece));
      return;
    }
    response_.error_body += piece.substr(0, kMaxErrorBodyBytes - response_.error_body.size());
    if (response_.error_body.size() == kMaxErrorBodyBytes) error_body_full_ = true;
  }

  [[nodiscard]] curl_off_t measure(CURLINFO what) const {
    curl_off_t value = 0;
    curl_easy_getinfo(handle_.get(), what, &value);
    return value;
  }

  [[nodiscard]] bool connected() const { return measure(CURLINFO_PRETRANSFER_TIME_T) > 0; }

  // libcurl's own low-speed limit counts whole seconds, and takes a slow callback for a slow server.
  void check_for_stall() {
    const curl_off_t sent = measure(CURLINFO_SIZE_UPLOAD_T);
    if (std::exchange(sent_, sent) != sent || !connected()) last_activity_ = Clock::now();
    if (Clock::now() - last_activity_ < request_.stall_timeout) return;
    throw NetworkError(Kind::broken, fmt::format("{}: the server sent nothing for {:g} s; try again later", shown_,
                                                 seconds_in(request_.stall_timeout)));
  }

  void check_deadline() const {
    if (!request_.deadline || Clock::now() < *request_.deadline) return;
    throw NetworkError(Kind::broken, shown_ + ": the download took too long; try a smaller file or a faster host");
  }

  [[noreturn]] void fail(CURLcode code) const {
    if (address_refused_ && !address_accepted_) {
      throw NetworkError(Kind::forbidden, shown_ + ": leads to an address that is not allowed");
    }
    const std::string reason = ascii::printable(reason_[0] != '\0' ? reason_.data() : curl_easy_strerror(code));
    const auto error = [&](Kind kind, std::string_view what, std::string_view next_step) {
      return NetworkError(kind, fmt::format("{}: {} ({}); {}", shown_, what, reason, next_step));
    };
    switch (code) {
      case CURLE_URL_MALFORMAT:
        throw bad_input("{}: is not a valid URL ({})", shown_, reason);
      case CURLE_PEER_FAILED_VERIFICATION:
      case CURLE_SSL_CACERT_BADFILE:
        throw error(Kind::rejected, "cannot verify the server's certificate",
                    "behind a company proxy, set SSL_CERT_FILE to its CA bundle");
      case CURLE_UNSUPPORTED_PROTOCOL:
      case CURLE_WEIRD_SERVER_REPLY:
      case CURLE_TOO_LARGE:
        throw error(Kind::rejected, "the answer is not usable HTTP", "check the address");
      case CURLE_COULDNT_RESOLVE_PROXY:  // libcurl's message may quote the proxy's password.
        throw NetworkError(Kind::unreachable, shown_ + ": cannot find the proxy; check https_proxy and http_proxy");
      case CURLE_COULDNT_RESOLVE_HOST:
      case CURLE_COULDNT_CONNECT:
      case CURLE_OPERATION_TIMEDOUT:
      case CURLE_SSL_CONNECT_ERROR:
      case CURLE_PROXY:
        throw error(Kind::unreachable, "cannot connect", "check the address, the network and any proxy");
      default:
        throw error(Kind::broken, "the connection broke", "try again");
    }
  }

  CURLM* connections_;
  const HttpRequest& request_;
  std::string shown_;
  HttpResponse response_;
  bool head_ended_ = false;
  bool error_body_full_ = false;  // An error's body might never end.
  bool address_accepted_ = false;
  bool address_refused_ = false;
  curl_off_t sent_ = 0;
  Instant last_activity_ = Clock::now();
  std::exception_ptr thrown_;
  std::array<char, CURL_ERROR_SIZE> reason_{};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl_easy_init(), curl_easy_cleanup};
};

CURLM* open_connections() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURLM* connections = started == CURLE_OK ? curl_multi_init() : nullptr;
  if (connections == nullptr) throw failure("libcurl cannot start: {}", curl_easy_strerror(started));
  return connections;
}

void follow(Hop& hop, int status, const std::string& target) {
  if (!is_http_url(target)) {
    throw NetworkError(Kind::rejected, fmt::format("{}: redirects to {}, and only http and https are followed",
                                                   shown_url(hop.url), shown_url(target)));
  }
  if (hop.method == HttpMethod::post && status != 307 && status != 308) {
    hop.method = HttpMethod::get;
    hop.headers.erase("content-type");
  }
  retarget(hop, target);
}

}  // namespace

std::string_view HttpResponse::header(std::string_view lower_case_name) const {
  const auto found = headers.find(lower_case_name);
  return found == headers.end() ? std::string_view() : found->second;
}

std::optional<std::uint64_t> HttpResponse::content_length() const { return ascii::to_number(header("content-length")); }

std::string HttpResponse::etag(std::string_view header_name) const {
  const std::string_view tag = header(header_name);
  return std::string(ascii::trim(tag.substr(tag.starts_with("W/") ? 2 : 0), "\""));
}

void redirect(HttpRequest& request, const std::string& url) { retarget(request, url); }

HttpClient::HttpClient() : connections_(open_connections(), [](void* multi) { curl_multi_cleanup(multi); }) {}

HttpResponse HttpClient::send(const HttpRequest& request) {
  if (!is_http_url(request.url)) throw bad_input("{}: is not an http or https URL", shown_url(request.url));
  Hop hop{.method = request.method, .url = request.url, .signer = request.signer};
  for (const auto& [name, value] : request.headers) hop.headers[ascii::lower(name)] = value;

  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    HttpResponse response = Transfer(connections_.get(), request, hop).run();
    const std::string location(response.status / 100 == 3 ? response.header("location") : "");
    if (location.empty() || (request.should_follow && !request.should_follow(response))) return response;
    follow(hop, response.status, resolve_url(hop.url, location));
  }
  throw NetworkError(Kind::rejected, fmt::format("{}: redirects more than {} times; check the address",
                                                 shown_url(request.url), kMaxRedirects));
}

}  // namespace ommat
