#pragma once

#include <boost/beast/http/message.hpp>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "server/http/byte_budget.h"
#include "server/http/exchange.h"
#include "server/http/http_server.h"

namespace ommat {

// Serialises one response, and holds its bytes until the connection takes them.
class ResponseBuffer final : public Reply, public std::enable_shared_from_this<ResponseBuffer> {
 public:
  // How the request wants its response framed.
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
  ResponseBuffer(const std::string& request_id, std::uint64_t max_unread_bytes, ByteBudget& bodies,
                 std::function<void()> wake);

  // The handler's pointer to this. If its last copy is dropped before the response has ended, the client gets an error.
  std::shared_ptr<Reply> reply();

  void set_headers(const ReplyHeaders& headers) override;
  void send(int status, std::string content_type, std::string body) override;
  void send_error(const HttpError& error) override;
  void send_file(std::string content_type, const SharedSource& file) override;
  void begin_stream() override;
  void write(std::string events) override;
  void end_stream() override;
  [[nodiscard]] std::stop_token client_gone() const override { return gone_.get_token(); }

  // The rest is for the connection.
  // Counts the request's body against the budget until the response ends. Throws if it does not fit.
  void charge_request_body(const std::string& key, std::uint64_t bytes);
  void set_framing(const Framing& framing);
  Taken take();
  [[nodiscard]] bool broken() const;
  // Nothing more will be taken. Puts the status and the error's code into `record`. If the answer had not ended, this
  // stops client_gone().
  void close(RequestRecord& record);

 private:
  void abandon();
  // Without a length, the body is a stream.
  void put_head(int status, std::string_view content_type, std::optional<std::uint64_t> length);
  void read_more_of_file();
  // Has the connection closed in the middle of a stream, where a clean end would pass for success.
  void break_off();
  void notify();

  mutable std::mutex mutex_;
  std::uint64_t max_unread_bytes_;
  std::function<void()> wake_;
  bool woken_ = false;
  std::stop_source gone_;
  Framing framing_;
  ByteBudget::Lease request_body_;
  boost::beast::http::response_header<> head_;
  State state_ = State::waiting;
  int status_ = RequestRecord::kClientLeft;
  std::string refusal_;
  std::string bytes_;
  SharedSource file_;  // until all of it is taken
  std::uint64_t file_taken_ = 0;
};

}  // namespace ommat
