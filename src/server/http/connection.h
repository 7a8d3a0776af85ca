#pragma once

#include <array>
#include <atomic>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <memory>
#include <optional>
#include <unordered_set>

#include "base/random.h"
#include "server/http/http_server.h"
#include "server/http/request_reader.h"
#include "server/http/response_buffer.h"

namespace ommat {

class Connection;

using NetworkExecutor = boost::asio::io_context::executor_type;
using Socket = boost::asio::basic_stream_socket<boost::asio::ip::tcp, NetworkExecutor>;
using Timer = boost::asio::basic_waitable_timer<Clock, boost::asio::wait_traits<Clock>, NetworkExecutor>;

// What the connections of one server share. Other threads may read the two counts.
struct ServerContext {
  HttpLimits limits;
  ByteBudget& bodies;
  Random request_ids;
  HttpHandler* handler = nullptr;
  std::unordered_set<std::shared_ptr<Connection>> connections;
  std::atomic<std::size_t> open_connections = 0;
  std::atomic<std::size_t> open_requests = 0;
  std::array<char, 64 * kKiB> scratch{};  // so that a quiet connection holds no buffer
};

// One client's socket, and its requests one after another. It lives on the network's thread. It never stops reading,
// which is how it sees a client leave.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, ServerContext& shared);

  void start();
  void close();

 private:
  enum class Phase {
    idle,
    head,
    body,
    answer,
    linger,  // Closing a socket with unread bytes resets it, and the client would lose the answer.
    closed,
  };

  // What lasts for one request.
  struct Call {
    explicit Call(const HttpLimits& limits) : reader(limits) {}

    RequestReader reader;
    std::shared_ptr<ResponseBuffer> response;
    RequestRecord served;
    Instant began = Clock::now();
    bool counted = false;
    bool streaming = false;
  };

  void enter(Phase phase);
  void await_input();
  void receive();
  void parse();
  void begin_call();
  void authorize();
  void dispatch();
  void refuse(const HttpError& error);
  void await_answer();
  void flush();
  void write();
  void end_call(bool whole);
  [[nodiscard]] Instant deadline() const;
  void arm_timer();
  void time_out();

  Socket socket_;
  Timer timer_;
  ServerContext& server_;
  std::string peer_;
  Phase phase_ = Phase::idle;
  Instant phase_began_;
  Instant last_read_;
  Instant last_written_;
  std::optional<Instant> armed_for_;
  std::optional<Call> call_;
  std::string input_;
  bool discarding_ = false;  // no further request will be read
  std::string output_;
  std::size_t written_ = 0;
};

}  // namespace ommat
