#pragma once

#include <boost/beast/http/basic_parser.hpp>
#include <string>

#include "server/http/exchange.h"
#include "server/http/http_server.h"
#include "server/http/response_buffer.h"

namespace ommat {

// Reads one HTTP request from bytes that come in pieces. Each read removes what it used from `input`, says whether its
// part is complete, and throws an HttpError for what is malformed or too large.
class RequestReader final : public boost::beast::http::basic_parser<true> {
 public:
  explicit RequestReader(const HttpLimits& limits);

  bool read_head(std::string& input);
  // Refuses a declared length before a byte of it has come.
  bool read_body(std::string& input);

  [[nodiscard]] bool expects_continue() const;
  // With some of the request unread, the connection cannot be used again.
  [[nodiscard]] ResponseBuffer::Framing framing() const;

  Incoming incoming;
  std::uint64_t body_bytes = 0;

 private:
  using Text = boost::beast::string_view;
  using Code = boost::beast::error_code;

  void feed(std::string& input);
  void check_body_size(std::uint64_t bytes) const;

  void on_request_impl(boost::beast::http::verb verb, Text method, Text target, int version, Code&) override;
  void on_field_impl(boost::beast::http::field, Text name, Text value, Code&) override;
  void on_body_init_impl(const boost::optional<std::uint64_t>& length, Code&) override;
  std::size_t on_body_impl(Text piece, Code&) override;
  std::size_t on_chunk_body_impl(std::uint64_t, Text piece, Code& error) override { return on_body_impl(piece, error); }
  void on_response_impl(int, Text, int, Code&) override {}
  void on_trailer_field_impl(boost::beast::http::field, Text, Text, Code&) override {}
  void on_header_impl(Code&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, Code&) override {}
  void on_finish_impl(Code&) override {}

  const HttpLimits& limits_;
  bool http11_ = true;
  bool head_only_ = false;
};

}  // namespace ommat
