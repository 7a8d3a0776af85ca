#include "storage/remote_server.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "base/fork.h"
#include "base/units.h"
#include "storage/retry.h"

namespace ommat {
namespace {

using Milliseconds = std::chrono::milliseconds;

constexpr std::size_t kMaxIdleClients = 64;
constexpr std::uint64_t kMaxApiResponseBytes = 32 * kMiB;
constexpr Milliseconds kFirstBackoff{100};
constexpr int kMaxBackoffSteps = 8;

// Each idle client keeps its connections open.
class ClientPool {
 public:
  std::unique_ptr<HttpClient> take() {
    const ForkSafeLock lock(mutex_);
    Clients& idle = idle_clients();
    if (idle.empty()) return std::make_unique<HttpClient>();
    std::unique_ptr<HttpClient> client = std::move(idle.back());
    idle.pop_back();
    return client;
  }

  void give_back(std::unique_ptr<HttpClient> client) {
    const ForkSafeLock lock(mutex_);
    if (idle_clients().size() < kMaxIdleClients) idle_clients().push_back(std::move(client));
  }

 private:
  using Clients = std::vector<std::unique_ptr<HttpClient>>;

  Clients& idle_clients() { return idle_.get() != nullptr ? *idle_.get() : *idle_.reset(std::make_unique<Clients>()); }

  std::mutex mutex_;
  ProcessOwned<Clients> idle_;  // A child that closed one would shut down a connection that its parent still uses.
};

// Never destroyed: threads may still fetch while the process exits, and a child must not close what it inherited.
ClientPool& client_pool = *new ClientPool;

// Unlike is_temporary_status(), it leaves out the likes of 501 and 507, which a store gives every time.
bool is_worth_retrying(int status) {
  return status == 408 || status == 425 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

// With jitter, so that workers that failed together do not come back together.
Milliseconds wait_after(int failures) {
  const Milliseconds longest = backoff(kFirstBackoff, std::min(failures, kMaxBackoffSteps));
  return longest - longest * (std::random_device()() % 256) / 1024;
}

}  // namespace

void RemoteServer::check_stops(const std::stop_token& stop) const {
  if (stop.stop_requested() || stop_.stop_requested()) throw cancelled();
}

HttpResponse RemoteServer::send(HttpRequest request, const std::stop_token& stop) const {
  request.headers["accept-encoding"] = "identity";
  request.on_poll = [&] { check_stops(stop); };
  request.delays_fork = true;
  std::unique_ptr<HttpClient> client = client_pool.take();
  ++counters_.requests;
  HttpResponse response;
  try {
    response = client->send(request);
  } catch (...) {
    client_pool.give_back(std::move(client));
    throw;
  }
  client_pool.give_back(std::move(client));
  reached_ = true;
  if (!response.ok() && adapt_to(request, response)) {
    throw NetworkError(NetworkError::Kind::broken, fmt::format("{}: the server answered HTTP {}; check the credentials",
                                                               shown_location(request.url), response.status));
  }
  return response;
}

HttpResponse RemoteServer::retry(const std::string& name, const std::function<HttpResponse()>& attempt,
                                 const std::stop_token& stop, const std::uint64_t& progress) const {
  const auto sleep = [&](int failures, const HttpResponse& response) {
    const Milliseconds wait = announce_asked_wait(response, name).value_or(wait_after(failures));
    // It polls, since a callback on a stop token would be left dangling in a forked child.
    for (const auto end = std::chrono::steady_clock::now() + wait; std::chrono::steady_clock::now() < end;) {
      check_stops(stop);
      std::this_thread::sleep_for(Milliseconds(20));
    }
    ++counters_.retries;
  };
  HttpResponse response = with_retries(
      {.max_retries = max_retries_, .max_retries_unreached = 1, .is_temporary = is_worth_retrying, .wait = sleep},
      attempt, reached_, progress);
  if (!is_worth_retrying(response.status)) return response;
  throw failure("{}: the server answered HTTP {}, {} times in a row; try again later", name, response.status,
                max_retries_ + 1);
}

RemoteServer::ApiResponse RemoteServer::call_api(const std::string& name,
                                                 const std::function<HttpRequest()>& make_request) const {
  ApiResponse result;
  result.response = retry(name, [&] {
    result.body.clear();
    HttpRequest request = make_request();
    request.on_body = [&](ByteView piece) {
      if (result.body.size() + piece.size() > kMaxApiResponseBytes) {
        throw failure("{}: the server's answer is above the limit of {}; check the address", name,
                      format_size(kMaxApiResponseBytes));
      }
      result.body += as_text(piece);
    };
    return send(std::move(request));
  });
  return result;
}

}  // namespace ommat
