#include "server/http/request_reader.h"

#include <fmt/format.h>
#include <boost/beast/http/basic_parser.hpp>

#include "base/ascii.h"
#include "server/http/api_error.h"
#include "storage/url.h"

namespace ommat {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using Text = boost::beast::string_view;

std::string decode_query_part(std::string_view part) {
  std::string spaced(part);
  std::ranges::replace(spaced, '+', ' ');
  return percent_decode(spaced);
}

void read_target(std::string_view target, Incoming& incoming) {
  if (is_http_url(target)) {  // the form that is sent to proxies
    const std::size_t path = target.find('/', target.find("//") + 2);
    target = path == std::string_view::npos ? "/" : target.substr(path);
  }
  std::size_t end = target.find('?');
  incoming.path = target.substr(0, end);
  while (end != std::string_view::npos) {
    target.remove_prefix(end + 1);
    end = target.find('&');
    const std::string_view pair = target.substr(0, end);
    if (pair.empty()) continue;
    const std::size_t equals = pair.find('=');
    incoming.query[decode_query_part(pair.substr(0, equals))] =
        equals == std::string_view::npos ? "" : decode_query_part(pair.substr(equals + 1));
  }
}

ApiError malformed(std::string_view why) {
  return {400, "malformed_http",
          fmt::format("the request is not valid HTTP/1.1 ({}); use http:// and not https://", why)};
}

}  // namespace

class RequestReader::Parser final : public http::basic_parser<true> {
 public:
  explicit Parser(const HttpLimits& limits) : limits_(limits) {
    header_limit(static_cast<std::uint32_t>(limits.max_header_bytes));
    body_limit(boost::none);  // It would be judged before the key is.
  }

  // Takes as much as it can of the head, or of the body.
  void feed(std::string& input) {
    const bool in_head = !is_header_done();
    std::size_t used = 0;
    error_code error;
    while (used < input.size() && !error && !(in_head ? is_header_done() : is_done())) {
      used += put(boost::asio::const_buffer(input.data() + used, input.size() - used), error);
    }
    input.erase(0, used);
    const bool waits = error == http::error::need_more;
    // A chunk's own header or a trailer could otherwise grow for ever.
    if (error == http::error::header_limit || (waits && input.size() > limits_.max_header_bytes)) {
      throw ApiError(431, "headers_too_large",
                     fmt::format("the request's headers are larger than {}; send fewer or shorter ones",
                                 format_size(limits_.max_header_bytes)));
    }
    if (error && !waits) throw malformed(error.message());
  }

  void check_body_size(std::uint64_t bytes) const {
    if (incoming.sink) return incoming.sink->check_size(bytes);
    if (bytes <= limits_.max_body_bytes) return;
    throw ApiError(413, "request_too_large",
                   fmt::format("the request's body is larger than {}; send smaller or fewer pictures",
                               format_size(limits_.max_body_bytes)));
  }

  Incoming incoming;
  std::uint64_t body_bytes = 0;
  bool http11 = true;
  bool head_only = false;

 private:
  void on_request_impl(http::verb verb, Text method, Text target, int version, error_code& /*error*/) override {
    incoming.method = method;
    read_target(target, incoming);
    http11 = version >= 11;
    head_only = verb == http::verb::head;
  }

  void on_field_impl(http::field /*field*/, Text name, Text value, error_code& /*error*/) override {
    const auto [entry, is_new] = incoming.headers.try_emplace(ascii::lower(name), value);
    if (!is_new) entry->second.append(", ").append(value);
  }

  // Pages that are reserved and not yet written cost no memory.
  void on_body_init_impl(const boost::optional<std::uint64_t>& length, error_code& /*error*/) override {
    if (!incoming.sink && length && *length <= limits_.max_body_bytes) incoming.body.reserve(*length);
  }

  std::size_t on_body_impl(Text piece, error_code& /*error*/) override {
    body_bytes += piece.size();
    if (incoming.sink) {
      incoming.sink->add(piece);
    } else {
      incoming.body += piece;
    }
    return piece.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t /*left*/, Text piece, error_code& error) override {
    return on_body_impl(piece, error);
  }

  void on_response_impl(int, Text, int, error_code&) override {}
  void on_trailer_field_impl(http::field, Text, Text, error_code&) override {}
  void on_header_impl(error_code&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, error_code&) override {}
  void on_finish_impl(error_code&) override {}

  const HttpLimits& limits_;
};

RequestReader::RequestReader(const HttpLimits& limits) : parser_(std::make_unique<Parser>(limits)) {}
RequestReader::~RequestReader() = default;

bool RequestReader::read_head(std::string& input) {
  parser_->feed(input);
  if (!parser_->is_header_done()) return false;
  const Incoming::Fields& headers = parser_->incoming.headers;
  const auto coding = headers.find("transfer-encoding");
  if (coding != headers.end() && ascii::lower(coding->second) != "chunked") {
    throw ApiError(400, "malformed_http", "the only Transfer-Encoding that is taken is chunked; send the body plain");
  }
  return true;
}

bool RequestReader::read_body(std::string& input) {
  parser_->check_body_size(parser_->content_length().value_or(0));
  parser_->feed(input);
  parser_->check_body_size(parser_->body_bytes);
  return parser_->is_done();
}

Incoming& RequestReader::incoming() { return parser_->incoming; }

std::size_t RequestReader::body_bytes() const { return parser_->body_bytes; }

bool RequestReader::done() const { return parser_->is_done(); }

bool RequestReader::expects_continue() const {
  const auto expect = parser_->incoming.headers.find("expect");
  return parser_->http11 && expect != parser_->incoming.headers.end() && ascii::lower(expect->second) == "100-continue";
}

Outbox::Framing RequestReader::framing() const {
  return {.http11 = parser_->http11, .head_only = parser_->head_only, .keep_alive = done() && parser_->keep_alive()};
}

}  // namespace ommat
