#include "review_page/review_server.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>

#include "base/ascii.h"
#include "base/error.h"
#include "review_page/routes.h"
#include "review_page_files.h"
#include "server/http/http_server.h"
#include "server/worker_pool.h"

namespace ommat {
namespace {

constexpr const char* kReviewHost = "127.0.0.1";
constexpr HttpLimits kReviewLimits{.max_connections = 256, .max_body_bytes = 16 * kMiB};
constexpr std::size_t kReviewThreads = 4;  // for pictures, and as many for all else
constexpr std::size_t kMaxWaitingRequests = 1'024;

const ReplyHeaders& review_headers() {
  static const ReplyHeaders headers = {
      {"content-security-policy",
       "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
       "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"},
      {"cross-origin-resource-policy", "same-origin"},
      {"cross-origin-opener-policy", "same-origin"},
      {"referrer-policy", "same-origin"}};
  return headers;
}

// A browser sends any site's requests to loopback, and a site can point its own name there (DNS rebinding). The port is
// left free, for tunnels.
void refuse_other_sites(const Incoming& head) {
  const std::string host = ascii::lower(head.header("host"));
  const std::string name = host.substr(0, host.ends_with(']') ? std::string::npos : host.rfind(':'));
  if (name != kReviewHost && name != "localhost" && name != "[::1]") {
    throw HttpError(403, "foreign_host", "a review answers only as 127.0.0.1 or localhost; from afar, use 'ssh -L'");
  }
  const bool is_foreign = head.headers.contains("origin") && ascii::lower(head.header("origin")) != "http://" + host;
  // An <img> sends no Origin, but has this header. A link to the page itself shows the other site nothing.
  const std::string_view site = head.header("sec-fetch-site");
  const bool is_link = head.path == "/" && head.header("sec-fetch-dest") == "document";
  if (is_foreign || !(site.empty() || site == "same-origin" || site == "none" || is_link)) {
    throw HttpError(403, "foreign_origin", "a review does not answer other sites' pages; open its own address");
  }
  // No form can send this type.
  if (head.method == "POST" && !ascii::lower(head.header("content-type")).starts_with("application/json")) {
    throw HttpError(415, "not_json", "the request is not JSON; send it as application/json");
  }
}

bool send_page_file(const Incoming& head, Reply& reply) {
  const std::array<std::array<std::string_view, 3>, 3> files = {{{"/", "text/html", kReviewHtml},
                                                                 {"/page.css", "text/css", kReviewCss},
                                                                 {"/page.js", "text/javascript", kReviewJs}}};
  for (const auto& [path, type, content] : files) {
    if (head.path != path || (head.method != "GET" && head.method != "HEAD")) continue;
    reply.send(200, std::string(type) + "; charset=utf-8", std::string(content));
    return true;
  }
  return false;
}

class ReviewHandler final : public HttpHandler {
 public:
  explicit ReviewHandler(ReviewRoutes& routes) : routes_(routes) {}

  std::optional<std::string> authorize(const Incoming& head, Reply& reply) override {
    reply.set_headers(review_headers());
    refuse_other_sites(head);
    return send_page_file(head, reply) ? std::nullopt : std::optional<std::string>("");
  }

  std::shared_ptr<BodySink> sink_for(const Incoming&) override { return nullptr; }

  // Pictures have threads of their own, so that a check never waits for one.
  void handle(Incoming incoming, std::string, std::shared_ptr<Reply> reply) override {
    WorkerPool& workers = incoming.path == ReviewRoutes::kPicturePath ? picture_workers_ : workers_;
    if (workers.waiting() >= kMaxWaitingRequests) throw unavailable("busy", "too many requests wait; try again");
    workers.post([this, incoming = std::move(incoming), reply = std::move(reply)] {
      try {
        routes_.answer(incoming, *reply);
      } catch (const std::exception& thrown) {
        reply->send_error(to_http_error(thrown));
      }
    });
  }

  void record(const RequestRecord&) override {}

 private:
  ReviewRoutes& routes_;
  WorkerPool workers_{kReviewThreads};
  WorkerPool picture_workers_{kReviewThreads};
};

}  // namespace

void serve_review(Review& review, std::optional<int> port, bool embed,
                  const std::function<void(const std::string& url)>& on_listening, const std::stop_token& stop) {
  ByteBudget bodies(4 * kReviewLimits.max_body_bytes);
  std::optional<HttpServer> http;
  try {
    http.emplace(kReviewHost, port.value_or(kReviewPort), kReviewLimits, bodies);
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    if (port) throw failure("{}; give another {}", cause.substr(0, cause.find(';')), option::kPort);
    http.emplace(kReviewHost, 0, kReviewLimits, bodies);
  }
  on_listening(http->url());

  ReviewRoutes routes(review, embed);
  ReviewHandler handler(routes);
  http->start(handler);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait(lock, stop, [] { return false; });
  http->stop();
}

}  // namespace ommat
