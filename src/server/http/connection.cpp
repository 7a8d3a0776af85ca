#include "server/http/connection.h"

#include <fmt/format.h>
#include <boost/asio/post.hpp>

namespace ommat {
namespace {

using boost::system::error_code;

// A body gets the client timeout, and one more second for every this many bytes received.
constexpr std::uint64_t kMinBodyBytesPerSecond = 16 * kKiB;
constexpr Duration kLingerSilence = std::chrono::seconds(2);
// Of requests that are sent before the last was answered.
constexpr std::size_t kMaxPipelinedBytes = 128 * kKiB;
// With a blank line after it, the official Python client would take it for an event.
constexpr const char* kKeepAlive = ": keep-alive\n";

}  // namespace

Connection::Connection(Socket socket, ServerContext& shared)
    : socket_(std::move(socket)), timer_(socket_.get_executor()), server_(shared) {}

void Connection::start() {
  server_.connections.insert(shared_from_this());
  ++server_.open_connections;
  error_code error;
  peer_ = socket_.remote_endpoint(error).address().to_string();
  if (socket_.set_option(boost::asio::ip::tcp::no_delay(true), error) || socket_.non_blocking(true, error)) {
    return close();
  }
  enter(Phase::idle);
  await_input();
  if (server_.connections.size() <= server_.limits.max_connections) return;
  begin_call();
  refuse(unavailable("too_many_connections", fmt::format("the server has its {} connections open; try again soon",
                                                         server_.limits.max_connections)));
}

void Connection::close() {
  if (phase_ == Phase::closed) return;
  const auto self = shared_from_this();
  phase_ = Phase::closed;
  if (call_) end_call(/*whole=*/false);
  error_code ignored;
  std::ignore = socket_.close(ignored);
  timer_.cancel();
  server_.connections.erase(self);
  --server_.open_connections;
}

void Connection::enter(Phase phase) {
  phase_ = phase;
  phase_began_ = last_read_ = Clock::now();
  arm_timer();
}

void Connection::await_input() {
  socket_.async_wait(Socket::wait_read, [self = shared_from_this()](const error_code& error) {
    if (error) return self->close();
    if (self->phase_ != Phase::closed) self->receive();
  });
}

void Connection::receive() {
  error_code error;
  const std::size_t size = socket_.read_some(boost::asio::buffer(server_.scratch), error);
  if (error == boost::asio::error::would_block) return await_input();
  if (error) return close();
  last_read_ = Clock::now();
  if (phase_ == Phase::answer && input_.size() + size > kMaxPipelinedBytes) discarding_ = true;
  if (!discarding_) {
    input_.append(server_.scratch.data(), size);
    parse();
  }
  if (phase_ != Phase::closed) await_input();
}

void Connection::parse() {
  if (phase_ == Phase::idle) {
    input_.erase(0, input_.find_first_not_of("\r\n"));
    if (input_.empty()) return;
    begin_call();
  }
  try {
    if (phase_ == Phase::head && call_->reader.read_head(input_)) authorize();
    if (phase_ != Phase::body) return;
    const bool done = call_->reader.read_body(input_);
    call_->response->charge_request_body(call_->served.caller, call_->reader.incoming.body.size());
    if (done) dispatch();
  } catch (const std::exception& thrown) {
    refuse(to_http_error(thrown));
  }
}

void Connection::begin_call() {
  Call& call = call_.emplace(server_.limits);
  call.served.id = fmt::format("req_{:016x}", server_.request_ids.next());
  call.served.peer = peer_;
  const auto wake = [weak = weak_from_this(), executor = socket_.get_executor()] {
    boost::asio::post(executor, [weak] {
      if (const auto self = weak.lock()) self->flush();
    });
  };
  call.response =
      std::make_shared<ResponseBuffer>(call.served.id, server_.limits.max_unread_bytes, server_.bodies, wake);
  enter(Phase::head);
}

void Connection::authorize() {
  Call& call = *call_;
  call.served.method = call.reader.incoming.method;
  call.served.path = call.reader.incoming.path;
  call.counted = true;
  ++server_.open_requests;
  call.response->set_framing(call.reader.framing());
  const std::optional<std::string> caller = server_.handler->authorize(call.reader.incoming, *call.response);
  if (!caller) return await_answer();

  call.served.caller = *caller;
  call.reader.incoming.sink = server_.handler->sink_for(call.reader.incoming);
  enter(Phase::body);
  if (call.reader.expects_continue() && !call.reader.read_body(input_)) {
    output_ = "HTTP/1.1 100 Continue\r\n\r\n";
    last_written_ = Clock::now();
    write();
  }
}

void Connection::dispatch() {
  Call& call = *call_;
  call.response->set_framing(call.reader.framing());
  enter(Phase::answer);
  input_.shrink_to_fit();
  server_.handler->handle(std::move(call.reader.incoming), call.served.caller, call.response->reply());
}

void Connection::refuse(const HttpError& error) {
  // Where the request's end is not known, whatever follows it cannot be trusted.
  ResponseBuffer::Framing framing = call_->reader.framing();
  framing.keep_alive = framing.keep_alive && call_->counted;
  call_->response->set_framing(framing);
  std::string().swap(call_->reader.incoming.body);
  call_->reader.incoming.sink.reset();
  call_->response->send_error(error);
  await_answer();
}

void Connection::await_answer() {
  if (!call_->reader.is_done()) discarding_ = true;
  enter(Phase::answer);
  flush();
}

void Connection::flush() {
  if (phase_ != Phase::answer) return;
  if (call_->response->broken()) return close();
  if (!output_.empty()) return;

  ResponseBuffer::Taken taken = call_->response->take();
  if (taken.state == ResponseBuffer::State::broken) return close();
  call_->streaming = taken.state == ResponseBuffer::State::streaming;
  if (!taken.bytes.empty()) {
    output_ = std::move(taken.bytes);
    last_written_ = Clock::now();
    write();
  } else if (taken.state == ResponseBuffer::State::ended) {
    end_call(/*whole=*/true);
    if (taken.keep_alive && !discarding_) {
      enter(Phase::idle);
      return parse();
    }
    discarding_ = true;
    std::string().swap(input_);
    error_code ignored;
    std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
    enter(Phase::linger);
  }
  arm_timer();
}

void Connection::write() {
  const auto wrote = [self = shared_from_this()](const error_code& error, std::size_t size) {
    if (error || self->phase_ == Phase::closed) return self->close();
    self->last_written_ = Clock::now();
    self->written_ += size;
    if (self->written_ < self->output_.size()) return self->write();
    std::string().swap(self->output_);
    self->written_ = 0;
    self->flush();
  };
  socket_.async_write_some(boost::asio::buffer(output_) + written_, wrote);
}

void Connection::end_call(bool whole) {
  Call& call = *call_;
  call.response->close(call.served);
  call.served.whole = whole;
  call.served.took = Clock::now() - call.began;
  server_.handler->record(call.served);
  if (call.counted) --server_.open_requests;
  call_.reset();
}

Instant Connection::deadline() const {
  const HttpLimits& limits = server_.limits;
  switch (phase_) {
    case Phase::idle:
      return phase_began_ + limits.idle_timeout;
    case Phase::head:
      return phase_began_ + limits.client_timeout;
    case Phase::body: {
      const std::chrono::seconds earned(call_->reader.body_bytes / kMinBodyBytesPerSecond);
      return std::min<Instant>(last_read_, phase_began_ + earned) + limits.client_timeout;
    }
    case Phase::answer:
      if (!output_.empty()) return last_written_ + limits.client_timeout;
      return call_->streaming ? last_written_ + limits.keep_alive_interval : Instant::max();
    case Phase::linger:
      return std::min(last_read_ + kLingerSilence, phase_began_ + limits.client_timeout);
    case Phase::closed:
      break;
  }
  return Instant::max();
}

// Most events put the deadline off. The timer is then left to fire early, which is cheaper than moving it each time.
void Connection::arm_timer() {
  const Instant due = deadline();
  if (due >= armed_for_.value_or(Instant::max())) return;
  armed_for_ = due;
  timer_.expires_at(due);
  timer_.async_wait([self = shared_from_this()](const error_code& error) {
    if (error) return;
    self->armed_for_.reset();
    if (Clock::now() >= self->deadline()) self->time_out();
    self->arm_timer();
  });
}

void Connection::time_out() {
  if (phase_ == Phase::head || phase_ == Phase::body) {
    refuse(HttpError(408, "request_timeout", "the request came too slowly; send it again"));
  } else if (phase_ == Phase::answer && output_.empty()) {
    call_->response->write(kKeepAlive);
    flush();
  } else {
    close();
  }
}

}  // namespace ommat
