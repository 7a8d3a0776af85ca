#include "storage/site.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "base/fork.h"
#include "base/units.h"

namespace ommat {
namespace {

using Milliseconds = std::chrono::milliseconds;

constexpr std::size_t kMaxIdleClients = 64;
constexpr std::uint64_t kMaxPageBytes = 32 * kMiB;
constexpr Milliseconds kShortestBackoff{100};  // Doubles each time.
constexpr int kMaxDoublings = 7;
constexpr std::uint64_t kMaxAskedWaitSeconds = 310;  // The Hub's limits start afresh every 5 minutes.
constexpr std::chrono::seconds kAnnouncedWait{20};

// Each idle client keeps its connections open.
class ClientPool {
 public:
  std::unique_ptr<HttpClient> take() {
    const ForkSafeLock lock(mutex_);
    if (generation_ != fork_generation()) {
      generation_ = fork_generation();
      // Closing one would say goodbye on a connection that the parent still uses.
      for (std::unique_ptr<HttpClient>& client : idle_) std::ignore = client.release();
      idle_.clear();
    }
    if (idle_.empty()) return std::make_unique<HttpClient>();
    std::unique_ptr<HttpClient> client = std::move(idle_.back());
    idle_.pop_back();
    return client;
  }

  void give_back(std::unique_ptr<HttpClient> client) {
    const ForkSafeLock lock(mutex_);
    if (idle_.size() < kMaxIdleClients) idle_.push_back(std::move(client));
  }

 private:
  std::mutex mutex_;
  std::uint64_t generation_ = 0;
  std::vector<std::unique_ptr<HttpClient>> idle_;
};

// Never destroyed: threads may still fetch while the process exits, and a child must not close what it inherited.
ClientPool& client_pool = *new ClientPool;

bool is_passing_status(int status) {
  return status == 408 || status == 425 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

// From Retry-After, or from RateLimit: "resolvers";r=0;t=SECONDS.
std::optional<Milliseconds> asked_wait(const HttpResponse& response) {
  std::optional<std::uint64_t> seconds = ascii::to_number(response.header("retry-after"));
  const std::string_view limit = response.header("ratelimit");
  if (const std::size_t at = limit.find("t="); !seconds && response.status == 429 && at != std::string_view::npos) {
    const std::string_view rest = limit.substr(at + 2);
    seconds = ascii::to_number(rest.substr(0, rest.find_first_of(";, ")));
  }
  if (!seconds) return std::nullopt;
  return std::chrono::seconds(std::min(*seconds, kMaxAskedWaitSeconds));
}

// Spread out, so that workers that failed together do not come back together.
Milliseconds backoff_after(int failures) {
  const Milliseconds longest = kShortestBackoff * (1 << std::min(failures, kMaxDoublings));
  return longest - longest * (std::random_device()() % 256) / 1024;
}

}  // namespace

void Site::check_stops(const std::stop_token& stop) const {
  if (stop.stop_requested() || stop_.stop_requested()) throw cancelled();
}

HttpResponse Site::send(HttpRequest request, const std::stop_token& stop) const {
  request.headers["accept-encoding"] = "identity";
  request.on_poll = [&] { check_stops(stop); };
  request.delays_fork = true;
  std::unique_ptr<HttpClient> client = client_pool.take();
  ++meter_.requests;
  HttpResponse response;
  try {
    response = client->send(request);
  } catch (...) {
    client_pool.give_back(std::move(client));
    throw;
  }
  client_pool.give_back(std::move(client));
  reached_ = true;
  if (!response.ok() && learns_from(request, response)) {
    throw NetworkError(NetworkError::Kind::broken, refusal(response, shown_location(request.url)).what());
  }
  return response;
}

HttpResponse Site::retry(const std::string& name, const std::function<HttpResponse()>& attempt,
                         const std::stop_token& stop, const std::uint64_t& gained) const {
  for (int failures = 0;; ++failures, ++meter_.retries) {
    const std::uint64_t before = gained;
    Milliseconds wait{};
    try {
      HttpResponse response = attempt();
      if (!is_passing_status(response.status)) return response;
      if (failures >= max_retries_) {
        throw failure("{}: the server answered HTTP {}, {} times in a row; try again later", name, response.status,
                      failures + 1);
      }
      wait = asked_wait(response).value_or(backoff_after(failures));
    } catch (const NetworkError& error) {
      if (gained > before) failures = -1;
      // A wrong address, or a machine without a network, should be heard of soon.
      const bool never_reached = error.kind() == NetworkError::Kind::unreachable && !reached_;
      if (error.kind() == NetworkError::Kind::rejected || failures >= (never_reached ? 1 : max_retries_)) throw;
      if (failures >= 0) wait = backoff_after(failures);
    }
    if (wait >= kAnnouncedWait) {
      std::fputs(fmt::format("{}: waiting {} s, as the server asks\n", name, wait.count() / 1000).c_str(), stderr);
    }
    // It polls, since a callback on a stop token would be left dangling in a forked child.
    for (const auto end = std::chrono::steady_clock::now() + wait; std::chrono::steady_clock::now() < end;) {
      check_stops(stop);
      std::this_thread::sleep_for(Milliseconds(20));
    }
  }
}

Site::Page Site::ask(const std::string& name, const std::function<HttpRequest()>& make_request) const {
  Page page;
  page.response = retry(name, [&] {
    page.body.clear();
    HttpRequest request = make_request();
    request.on_body = [&](ByteView piece) {
      if (page.body.size() + piece.size() > kMaxPageBytes) {
        throw failure("{}: the server's answer is above the limit of {}; check the address", name,
                      format_size(kMaxPageBytes));
      }
      page.body += as_text(piece);
    };
    return send(std::move(request));
  });
  return page;
}

}  // namespace ommat
