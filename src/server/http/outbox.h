#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "server/http/byte_budget.h"
#include "server/http/exchange.h"

namespace ommat {

// Turns one answer into HTTP's bytes, and keeps them until the connection takes them.
class Outbox final : public Reply {
 public:
  // What the request asked of its answer's form.
  struct Framing {
    bool http11 = true;
    bool head_only = false;
    bool keep_alive = false;
  };

  enum class State { waiting, streaming, ended, broken };

  struct Taken {
    std::string bytes;
    State state = State::waiting;
    bool keep_alive = false;
  };

  // `wake` is called, on any thread, when there is something to take.
  Outbox(const std::string& request_id, std::uint64_t max_unread_bytes, std::function<void()> wake);

  // The routes' handle. It holds the body's lease until the answer ends, and sends a 500 if it is dropped unanswered.
  static std::shared_ptr<Reply> reply_to(std::shared_ptr<Outbox> outbox, ByteBudget::Lease body);

  void set_headers(const ReplyHeaders& headers) override;
  void set_refusal(const std::string& code) override;
  void send(int status, std::string content_type, std::string body) override;
  void send_file(std::string content_type, const SharedSource& file) override;
  void begin_stream() override;
  void write(std::string events) override;
  void end_stream() override;
  [[nodiscard]] std::stop_token client_gone() const override { return gone_.get_token(); }

  // The rest is for the connection.
  void set_framing(const Framing& framing);
  Taken take();
  [[nodiscard]] bool broken() const;
  // Nothing more will be taken. If the answer had not ended, this stops client_gone().
  void close();
  [[nodiscard]] int status() const;  // 0 before the answer begins
  [[nodiscard]] std::string refusal() const;

 private:
  class Handle;

  void abandon();
  void put_head(int status, std::string_view content_type, std::string_view length_line);
  void read_more_of_file();
  void notify();

  mutable std::mutex mutex_;
  std::uint64_t max_unread_bytes_;
  std::function<void()> wake_;
  bool woken_ = false;
  std::stop_source gone_;
  Framing framing_;
  ReplyHeaders headers_;
  State state_ = State::waiting;
  int status_ = 0;
  std::string refusal_;
  std::string bytes_;
  SharedSource file_;  // until all of it is taken
  std::uint64_t file_taken_ = 0;
};

}  // namespace ommat
