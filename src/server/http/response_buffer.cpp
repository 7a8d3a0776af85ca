#include "server/http/response_buffer.h"

#include <fmt/chrono.h>
#include <algorithm>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>

#include "base/ascii.h"
#include "base/error.h"
#include "base/units.h"

namespace ommat {

ResponseBuffer::ResponseBuffer(const std::string& request_id, std::uint64_t max_unread_bytes, ByteBudget& bodies,
                               std::function<void()> wake)
    : max_unread_bytes_(max_unread_bytes), wake_(std::move(wake)), request_body_(bodies) {
  head_.set("x-request-id", request_id);
  head_.set("request-id", request_id);  // Anthropic's name for it
  head_.set("cache-control", "no-store");
  head_.set("x-content-type-options", "nosniff");
}

std::shared_ptr<Reply> ResponseBuffer::reply() {
  return {this, [self = shared_from_this()](Reply*) { self->abandon(); }};
}

void ResponseBuffer::set_headers(const ReplyHeaders& headers) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::waiting) return;
  for (auto [name, value] : headers) {
    std::ranges::replace_if(value, [](char c) { return c < ' ' || c > '~'; }, '?');
    head_.set(ascii::lower(name), value);
  }
}

void ResponseBuffer::send_error(const HttpError& error) {
  using std::chrono::milliseconds;
  if (error.retry_after) {
    // Rounded up, so that a retry is never early. The official clients obey only waits in this range.
    const auto wait = std::clamp(ceil<milliseconds>(*error.retry_after), milliseconds(1), milliseconds(60'000));
    set_headers({{"retry-after-ms", std::to_string(wait.count())},
                 {"retry-after", std::to_string(ceil<std::chrono::seconds>(wait).count())}});
  }
  if (error.can_never_pass) set_headers({{"x-should-retry", "false"}});
  if (const std::lock_guard lock(mutex_); state_ == State::waiting) refusal_ = error.code;
  Reply::send_error(error);
}

void ResponseBuffer::send(int status, std::string content_type, std::string body) {
  const std::lock_guard lock(mutex_);
  request_body_.release();
  if (state_ != State::waiting) return;
  put_head(status, content_type, body.size());
  if (!framing_.head_only) bytes_ += body;
  state_ = State::ended;
  notify();
}

void ResponseBuffer::send_file(std::string content_type, const SharedSource& file) {
  const std::lock_guard lock(mutex_);
  request_body_.release();
  if (state_ != State::waiting) return;
  put_head(200, content_type, file->size());
  if (!framing_.head_only && file->size() > 0) file_ = file;
  state_ = State::ended;
  notify();
}

void ResponseBuffer::read_more_of_file() {
  constexpr std::uint64_t kPiece = 256 * kKiB;
  try {
    const Bytes piece = file_->read({file_taken_, std::min(kPiece, file_->size() - file_taken_)});
    bytes_ += as_text(piece);
    file_taken_ += piece.size();
    if (file_taken_ == file_->size()) file_.reset();
  } catch (const Error&) {
    state_ = State::broken;
  }
}

void ResponseBuffer::begin_stream() {
  const std::lock_guard lock(mutex_);
  if (state_ != State::waiting) return;
  // HTTP/1.0 has no chunks, so there the end of the connection ends the stream.
  if (!framing_.http11) framing_.keep_alive = false;
  head_.set("x-accel-buffering", "no");  // for nginx
  put_head(200, "text/event-stream", std::nullopt);
  state_ = framing_.head_only ? State::ended : State::streaming;
  notify();
}

void ResponseBuffer::write(std::string events) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::streaming || events.empty()) return;
  if (bytes_.size() > max_unread_bytes_) return break_off();
  if (framing_.http11)
    events = boost::beast::buffers_to_string(boost::beast::http::make_chunk(boost::asio::buffer(events)));
  bytes_ += events;
  notify();
}

void ResponseBuffer::end_stream() {
  const std::lock_guard lock(mutex_);
  request_body_.release();
  if (state_ != State::streaming) return;
  if (framing_.http11) bytes_ += boost::beast::buffers_to_string(boost::beast::http::make_chunk_last());
  state_ = State::ended;
  notify();
}

void ResponseBuffer::charge_request_body(const std::string& key, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  request_body_.set_key(key);
  request_body_.grow_to(bytes);
}

void ResponseBuffer::set_framing(const Framing& framing) {
  const std::lock_guard lock(mutex_);
  framing_ = framing;
}

ResponseBuffer::Taken ResponseBuffer::take() {
  const std::lock_guard lock(mutex_);
  woken_ = false;
  if (file_) read_more_of_file();
  return {std::exchange(bytes_, {}), state_, framing_.keep_alive};
}

bool ResponseBuffer::broken() const {
  const std::lock_guard lock(mutex_);
  return state_ == State::broken;
}

void ResponseBuffer::close(RequestRecord& record) {
  std::unique_lock lock(mutex_);
  record.status = status_;
  record.refusal = refusal_;
  wake_ = nullptr;
  std::string().swap(bytes_);
  if (std::exchange(state_, State::broken) == State::ended) return;
  lock.unlock();
  gone_.request_stop();
}

void ResponseBuffer::abandon() {
  std::unique_lock lock(mutex_);
  request_body_.release();
  if (state_ == State::streaming) break_off();
  if (state_ != State::waiting) return;
  lock.unlock();
  send_error({500, "server_error", "the server dropped the request; send it again"});
}

void ResponseBuffer::put_head(int status, std::string_view content_type, std::optional<std::uint64_t> length) {
  status_ = status;
  head_.result(static_cast<unsigned>(status));
  head_.set("date", fmt::format("{:%a, %d %b %Y %H:%M:%S} GMT", fmt::gmtime(std::time(nullptr))));
  head_.set("content-type", content_type);
  head_.set("connection", framing_.keep_alive ? "keep-alive" : "close");
  if (length) head_.set("content-length", std::to_string(*length));
  if (!length && framing_.http11) head_.set("transfer-encoding", "chunked");
  bytes_ = (std::ostringstream() << head_).str();
}

void ResponseBuffer::break_off() {
  state_ = State::broken;
  if (wake_) wake_();
}

void ResponseBuffer::notify() {
  if (wake_ && !std::exchange(woken_, true)) wake_();
}

}  // namespace ommat
