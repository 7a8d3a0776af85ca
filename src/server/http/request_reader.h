#pragma once

#include <memory>
#include <string>

#include "server/http/exchange.h"
#include "server/http/http_server.h"
#include "server/http/outbox.h"

namespace ommat {

// Reads one HTTP request from bytes that come in pieces. Each read removes what it used from `input`, says whether its
// part is complete, and throws an ApiError for what is malformed or too large.
class RequestReader {
 public:
  explicit RequestReader(const HttpLimits& limits);
  ~RequestReader();

  bool read_head(std::string& input);
  // Refuses a declared length before a byte of it has come.
  bool read_body(std::string& input);

  [[nodiscard]] Incoming& incoming();
  [[nodiscard]] std::size_t body_bytes() const;
  [[nodiscard]] bool done() const;
  [[nodiscard]] bool expects_continue() const;
  // With some of the request unread, the connection cannot be used again.
  [[nodiscard]] Outbox::Framing framing() const;

 private:
  class Parser;

  std::unique_ptr<Parser> parser_;
};

}  // namespace ommat
