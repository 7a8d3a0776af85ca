#include "server/http/http_server.h"

#include <sys/resource.h>

#include <boost/asio/post.hpp>
#include <random>
#include <thread>

#include "base/error.h"
#include "base/option.h"
#include "server/http/connection.h"
#include "server/log.h"
#include "storage/address.h"

namespace ommat {
namespace {

using boost::asio::ip::tcp;
using boost::system::error_code;

// This many connections past the cap are told why they are refused. Any more wait in the system's backlog.
constexpr std::size_t kMaxRefusedConnections = 128;
// For those, and for downloads, upstreams and the model's files.
constexpr std::size_t kSpareDescriptors = 512;
constexpr Duration kAcceptPause = std::chrono::milliseconds(50);

// Raises the limit on open files as far as it goes, and says how many of the wanted connections it holds.
std::size_t raise_file_limit(std::size_t connections) {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return connections;
  const rlimit raised{files.rlim_max, files.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  const std::size_t allowed = files.rlim_cur - std::min<std::size_t>(kSpareDescriptors, files.rlim_cur / 2);
  if (allowed < connections) {
    log_line(fmt::format("the limit on open files allows only {} connections; raise it with 'ulimit -Hn'", allowed));
  }
  return std::min(allowed, connections);
}

}  // namespace

class HttpServer::Listener {
 public:
  Listener(const std::string& host, int port, const HttpLimits& limits, ByteBudget& bodies)
      : shared{.limits = limits, .bodies = bodies, .request_ids = Random(std::mt19937_64(std::random_device()())())} {
    shared.limits.max_connections = raise_file_limit(limits.max_connections);
    bind(resolve(host, port));
  }

  void start(HttpHandler& handler) {
    shared.handler = &handler;
    accept();
    thread_ = std::thread([this] { run(); });
  }

  void stop() {
    if (!thread_.joinable()) return;
    boost::asio::post(context_, [this] {
      acceptor_.close();
      while (!shared.connections.empty()) (*shared.connections.begin())->close();
    });
    thread_.join();
  }

  ServerContext shared;
  tcp::endpoint endpoint;

 private:
  tcp::endpoint resolve(const std::string& host, int port) {
    error_code error;
    const auto found = boost::asio::ip::basic_resolver<tcp, NetworkExecutor>(context_).resolve(
        host, std::to_string(port), tcp::resolver::numeric_service, error);
    if (error || found.empty() || host.empty()) {
      throw bad_input("{} is '{}', which names no address; give one of this machine's, such as 127.0.0.1",
                      option::kHost, host);
    }
    // Clients that are given a name try IPv4 too, but those given 127.0.0.1 never try IPv6.
    for (const auto& entry : found) {
      if (entry.endpoint().address().is_v4()) return entry.endpoint();
    }
    return found.begin()->endpoint();
  }

  void bind(const tcp::endpoint& wanted) {
    error_code error;
    if (acceptor_.open(wanted.protocol(), error) || acceptor_.set_option(tcp::acceptor::reuse_address(true), error) ||
        acceptor_.bind(wanted, error) || acceptor_.listen(tcp::acceptor::max_listen_connections, error)) {
      throw failure("cannot listen on port {} of {}: {}; give another {} or {}", wanted.port(),
                    wanted.address().to_string(), error.message(), option::kPort, option::kHost);
    }
    endpoint = acceptor_.local_endpoint();
  }

  void accept() {
    if (!acceptor_.is_open()) return;
    if (shared.connections.size() >= shared.limits.max_connections + kMaxRefusedConnections) return accept_later();
    acceptor_.async_accept([this](const error_code& error, Socket socket) {
      if (!acceptor_.is_open()) return;
      if (error) return accept_later();  // Out of descriptors, most likely.
      accept();
      std::make_shared<Connection>(std::move(socket), shared)->start();
    });
  }

  void accept_later() {
    pause_.expires_after(kAcceptPause);
    pause_.async_wait([this](const error_code& /*error*/) { accept(); });
  }

  // One connection's failure must not end the others.
  void run() {
    while (!context_.stopped()) {
      try {
        context_.run();
      } catch (const std::exception& thrown) {
        log_line(fmt::format("a connection failed: {}", as_error(thrown).what()));
      }
    }
  }

  boost::asio::io_context context_{1};
  boost::asio::basic_socket_acceptor<tcp, NetworkExecutor> acceptor_{context_};
  Timer pause_{context_};
  std::thread thread_;
};

HttpServer::HttpServer(const std::string& host, int port, const HttpLimits& limits, ByteBudget& bodies)
    : listener_(std::make_unique<Listener>(host, port, limits, bodies)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): a thread that cannot be stopped must end the process.
HttpServer::~HttpServer() { stop(); }

std::string HttpServer::url() const {
  const tcp::endpoint& endpoint = listener_->endpoint;
  const std::string address = endpoint.address().to_string();
  return fmt::format("http://{}:{}", endpoint.address().is_v6() ? "[" + address + "]" : address, endpoint.port());
}

bool HttpServer::on_loopback() const { return is_loopback(address_of(*listener_->endpoint.data()).value()); }
std::size_t HttpServer::open_connections() const { return listener_->shared.open_connections; }
std::size_t HttpServer::open_requests() const { return listener_->shared.open_requests; }
void HttpServer::start(HttpHandler& handler) { listener_->start(handler); }
void HttpServer::stop() { listener_->stop(); }

}  // namespace ommat
