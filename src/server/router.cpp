#include "server/router.h"

#include "base/ascii.h"
#include "base/base64.h"
#include "base/hash.h"
#include "server/access.h"
#include "server/anthropic/api.h"
#include "server/anthropic/error_body.h"
#include "server/backend_gateway.h"
#include "server/log.h"
#include "server_files.h"

namespace ommat {
namespace {

// They only parse and count tokens; what is slow has threads of its own.
constexpr std::size_t kRouteThreads = 4;

// The hashes of the page's <tag> elements, as a Content-Security-Policy lists them.
std::string hashes_of(std::string_view page, const std::string& tag) {
  std::string sources;
  for (std::size_t at = page.find("<" + tag); at != std::string_view::npos; at = page.find("<" + tag, at)) {
    const std::size_t start = page.find('>', at) + 1;
    at = page.find("</" + tag, start);
    const Fingerprint digest = Hasher().add(as_bytes(page.substr(start, at - start))).fingerprint();
    sources += fmt::format(" 'sha256-{}'", to_base64(digest));
  }
  return sources.empty() ? " 'none'" : sources;
}

std::string policy_for(std::string_view page) {
  return fmt::format(
      "default-src 'none'; script-src{}; style-src{}; img-src data:; connect-src 'self'; base-uri 'none'; "
      "form-action 'none'; frame-ancestors 'none'",
      hashes_of(page, "script"), hashes_of(page, "style"));
}

// What is still running may be read, resumed or cancelled during a drain.
bool concerns_earlier_work(const Incoming& head) {
  return head.path.starts_with("/v1/responses/") || head.path.starts_with("/v1/chat/streams/") ||
         (head.path == "/v1/chat/completions" && head.headers.contains("last-event-id"));
}

}  // namespace

Router::Router(const ServerConfig& config, bool no_auth, Gateway& gateway, OpenAiApi& api, BatchApi& batches,
               Quotas& quotas, Metrics& metrics, std::function<Metrics::Snapshot()> snapshot)
    : config_(config),
      no_auth_(no_auth),
      gateway_(gateway),
      api_(api),
      batches_(batches),
      quotas_(quotas),
      metrics_(metrics),
      snapshot_(std::move(snapshot)),
      // The page is told the limit so that it can refuse a picture before it is sent.
      page_(ascii::replace_all(kChatPageHtml, "{max_body_bytes}", std::to_string(config.http.max_body_bytes))),
      page_policy_(policy_for(page_)),
      workers_(kRouteThreads) {}

std::optional<std::string> Router::authorize(const Incoming& head, Reply& reply) {
  if (anthropic::is_for_messages_api(head)) reply.error_body = anthropic::error_body;
  if (config_.keys.empty() && head.path != "/health") {
    if (!no_auth_) refuse_foreign_host(head);
    refuse_foreign_origin(head);
  }
  if (!head.path.starts_with("/v1/")) {
    answer_own_route(head, reply);
    return std::nullopt;
  }
  Caller caller = identify(head, reply);
  quotas_.describe(caller, reply);
  if (draining_ && !concerns_earlier_work(head)) throw shutting_down();
  return std::move(caller.name);
}

void Router::handle(Incoming incoming, std::string caller, std::shared_ptr<Reply> reply) {
  // Clients that send and leave at once could otherwise pile up more requests than there are connections.
  if (workers_.waiting() >= config_.http.max_connections) return reply->send_error(queue_full());
  if (incoming.method == "HEAD") incoming.method = "GET";
  auto answer = [this, exchange = Exchange{std::move(incoming), {caller}, std::move(reply)}] {
    try {
      if (anthropic::is_for_messages_api(exchange.incoming)) return anthropic::handle(gateway_, exchange);
      if (!batches_.handle(exchange)) api_.handle(exchange);
    } catch (const std::exception& thrown) {
      const HttpError error = to_http_error(thrown);
      if (error.status == 500) log_line(fmt::format("a route failed: {:?}", error.message));
      exchange.reply->send_error(error);
    }
  };
  workers_.post(std::move(answer), Lane::interactive, caller);
}

void Router::record(const RequestRecord& served) {
  metrics_.count_served(served);
  // The page and the monitors ask for these every few seconds.
  if (served.status == 200 && (served.path == "/health" || served.path == "/metrics")) return;
  std::string line =
      fmt::format("{} {} {:?} {} {:.1f}ms", served.id, served.peer, ascii::printable(served.method + " " + served.path),
                  served.status, std::chrono::duration<double, std::milli>(served.took).count());
  if (!served.caller.empty()) line += fmt::format(" caller={:?}", served.caller);
  if (!served.refusal.empty()) line += " error=" + served.refusal;
  if (!served.whole) line += " cut";
  log_line(line);
}

Caller Router::identify(const Incoming& head, Reply& reply) const {
  if (config_.keys.empty()) return {};
  try {
    return authenticate(head, config_.keys);
  } catch (const HttpError&) {
    reply.set_headers({{"www-authenticate", "Bearer"}});
    throw;
  }
}

void Router::answer_own_route(const Incoming& head, Reply& reply) const {
  if (head.path != "/" && head.path != "/health" && head.path != "/metrics") {
    throw HttpError(
        404, "not_found",
        fmt::format("there is nothing at {}; the API's routes are under /v1/, so a client's base URL ends in /v1",
                    ascii::printable(head.path)));
  }
  if (head.method != "GET" && head.method != "HEAD") {
    reply.set_headers({{"allow", "GET, HEAD"}});
    throw HttpError(405, "method_not_allowed", head.path + " takes only GET and HEAD");
  }
  if (head.path == "/health") {
    if (draining_) throw shutting_down();
    reply.send_json(R"({"status":"ok"})");
  } else if (head.path == "/metrics") {
    if (config_.metrics_need_key) std::ignore = identify(head, reply);
    reply.send(200, "text/plain; version=0.0.4; charset=utf-8", metrics_.text(snapshot_()));
  } else {
    reply.set_headers({{"content-security-policy", page_policy_}, {"referrer-policy", "no-referrer"}});
    reply.send(200, "text/html; charset=utf-8", page_);
  }
}

}  // namespace ommat
