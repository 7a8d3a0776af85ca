#include "server/http/outbox.h"

#include <fmt/chrono.h>
#include <algorithm>
#include <boost/beast/http/status.hpp>
#include <optional>

#include "base/ascii.h"
#include "base/error.h"
#include "base/units.h"
#include "server/http/api_error.h"

namespace ommat {

class Outbox::Handle final : public Reply {
 public:
  Handle(std::shared_ptr<Outbox> outbox, ByteBudget::Lease body) : outbox_(std::move(outbox)), body_(std::move(body)) {}
  ~Handle() override { outbox_->abandon(); }

  void set_headers(const ReplyHeaders& headers) override { outbox_->set_headers(headers); }
  void set_refusal(const std::string& code) override { outbox_->set_refusal(code); }
  void begin_stream() override { outbox_->begin_stream(); }
  void write(std::string events) override { outbox_->write(std::move(events)); }
  [[nodiscard]] std::stop_token client_gone() const override { return outbox_->client_gone(); }

  void send(int status, std::string content_type, std::string body) override {
    release_body();
    outbox_->send(status, std::move(content_type), std::move(body));
  }

  void send_file(std::string content_type, const SharedSource& file) override {
    release_body();
    outbox_->send_file(std::move(content_type), file);
  }

  void end_stream() override {
    release_body();
    outbox_->end_stream();
  }

 private:
  void release_body() {
    const std::lock_guard lock(outbox_->mutex_);
    body_.release();
  }

  std::shared_ptr<Outbox> outbox_;
  ByteBudget::Lease body_;
};

Outbox::Outbox(const std::string& request_id, std::uint64_t max_unread_bytes, std::function<void()> wake)
    : max_unread_bytes_(max_unread_bytes),
      wake_(std::move(wake)),
      headers_{{"x-request-id", request_id}, {"cache-control", "no-store"}, {"x-content-type-options", "nosniff"}} {}

std::shared_ptr<Reply> Outbox::reply_to(std::shared_ptr<Outbox> outbox, ByteBudget::Lease body) {
  return std::make_shared<Handle>(std::move(outbox), std::move(body));
}

void Outbox::set_headers(const ReplyHeaders& headers) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::waiting) return;
  for (auto [name, value] : headers) {
    std::ranges::replace_if(value, [](char c) { return c < ' ' || c > '~'; }, '?');
    const std::string lower = ascii::lower(name);
    std::erase_if(headers_, [&](const auto& header) { return header.first == lower; });
    headers_.emplace_back(lower, std::move(value));
  }
}

void Outbox::set_refusal(const std::string& code) {
  const std::lock_guard lock(mutex_);
  if (state_ == State::waiting) refusal_ = code;
}

void Outbox::send(int status, std::string content_type, std::string body) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::waiting) return;
  put_head(status, content_type, fmt::format("content-length: {}\r\n", body.size()));
  if (!framing_.head_only) bytes_ += body;
  state_ = State::ended;
  notify();
}

void Outbox::send_file(std::string content_type, const SharedSource& file) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::waiting) return;
  put_head(200, content_type, fmt::format("content-length: {}\r\n", file->size()));
  if (!framing_.head_only && file->size() > 0) file_ = file;
  state_ = State::ended;
  notify();
}

void Outbox::read_more_of_file() {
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

void Outbox::begin_stream() {
  const std::lock_guard lock(mutex_);
  if (state_ != State::waiting) return;
  // HTTP/1.0 has no chunks, so there the end of the connection ends the stream.
  if (!framing_.http11) framing_.keep_alive = false;
  headers_.emplace_back("x-accel-buffering", "no");  // for nginx
  put_head(200, "text/event-stream", framing_.http11 ? "transfer-encoding: chunked\r\n" : "");
  state_ = framing_.head_only ? State::ended : State::streaming;
  notify();
}

void Outbox::write(std::string events) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::streaming || events.empty()) return;
  if (bytes_.size() > max_unread_bytes_) {
    state_ = State::broken;
    woken_ = false;
  } else if (framing_.http11) {
    bytes_.append(fmt::format("{:x}\r\n", events.size())).append(events).append("\r\n");
  } else {
    bytes_ += events;
  }
  notify();
}

void Outbox::end_stream() {
  const std::lock_guard lock(mutex_);
  if (state_ != State::streaming) return;
  if (framing_.http11) bytes_ += "0\r\n\r\n";
  state_ = State::ended;
  notify();
}

void Outbox::set_framing(const Framing& framing) {
  const std::lock_guard lock(mutex_);
  framing_ = framing;
}

Outbox::Taken Outbox::take() {
  const std::lock_guard lock(mutex_);
  woken_ = false;
  if (file_) read_more_of_file();
  return {std::exchange(bytes_, {}), state_, framing_.keep_alive};
}

bool Outbox::broken() const {
  const std::lock_guard lock(mutex_);
  return state_ == State::broken;
}

void Outbox::close() {
  std::unique_lock lock(mutex_);
  wake_ = nullptr;
  std::string().swap(bytes_);
  if (std::exchange(state_, State::broken) == State::ended) return;
  lock.unlock();
  gone_.request_stop();
}

int Outbox::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

std::string Outbox::refusal() const {
  const std::lock_guard lock(mutex_);
  return refusal_;
}

void Outbox::abandon() {
  std::unique_lock lock(mutex_);
  if (state_ == State::streaming) {
    // A clean end would pass for success.
    state_ = State::broken;
    woken_ = false;
    notify();
  } else if (state_ == State::waiting) {
    lock.unlock();
    send_error(*this, {500, "server_error", "the server dropped the request; send it again"});
  }
}

void Outbox::put_head(int status, std::string_view content_type, std::string_view length_line) {
  namespace http = boost::beast::http;
  status_ = status;
  const std::string_view reason = http::obsolete_reason(http::int_to_status(static_cast<unsigned>(status)));
  bytes_ = fmt::format(
      "HTTP/1.1 {} {}\r\ndate: {:%a, %d %b %Y %H:%M:%S} GMT\r\ncontent-type: {}\r\n{}connection: {}\r\n", status,
      reason, fmt::gmtime(std::time(nullptr)), content_type, length_line, framing_.keep_alive ? "keep-alive" : "close");
  for (const auto& [name, value] : headers_) bytes_.append(name).append(": ").append(value).append("\r\n");
  bytes_ += "\r\n";
}

void Outbox::notify() {
  if (wake_ && !std::exchange(woken_, true)) wake_();
}

}  // namespace ommat
