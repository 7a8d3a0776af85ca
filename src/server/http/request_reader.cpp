#include "server/http/request_reader.h"

#include <fmt/format.h>

#include "base/ascii.h"
#include "storage/url.h"

namespace ommat {
namespace {

namespace http = boost::beast::http;

std::string decode_query_part(std::string_view part) { return percent_decode(ascii::replace_all(part, "+", " ")); }

void read_target(std::string_view target, Incoming& incoming) {
  if (is_http_url(target)) {  // the form that is sent to proxies
    const std::size_t path = target.find('/', target.find("//") + 2);
    target = path == std::string_view::npos ? "/" : target.substr(path);
  }
  const std::size_t mark = target.find('?');
  incoming.path = target.substr(0, mark);
  if (mark == std::string_view::npos) return;
  for (const std::string_view pair : ascii::split(target.substr(mark + 1), '&')) {
    if (pair.empty()) continue;
    const std::size_t equals = pair.find('=');
    incoming.query[decode_query_part(pair.substr(0, equals))] =
        equals == std::string_view::npos ? "" : decode_query_part(pair.substr(equals + 1));
  }
}

HttpError malformed(std::string_view why) {
  return {400, "malformed_http",
          fmt::format("the request is not valid HTTP/1.1 ({}); use http:// and not https://", why)};
}

}  // namespace

RequestReader::RequestReader(const HttpLimits& limits) : limits_(limits) {
  header_limit(static_cast<std::uint32_t>(limits.max_header_bytes));
  body_limit(boost::none);  // Beast would check it before the caller is authenticated.
}

// Takes as much as it can of the head, or of the body.
void RequestReader::feed(std::string& input) {
  const bool in_head = !is_header_done();
  std::size_t used = 0;
  Code error;
  while (used < input.size() && !error && !(in_head ? is_header_done() : is_done())) {
    used += put(boost::asio::const_buffer(input.data() + used, input.size() - used), error);
  }
  input.erase(0, used);
  const bool waits = error == http::error::need_more;
  // A chunk's own header or a trailer could otherwise grow for ever.
  if (error == http::error::header_limit || (waits && input.size() > limits_.max_header_bytes)) {
    throw HttpError(431, "headers_too_large",
                    fmt::format("the request's headers are larger than {}; send fewer or shorter ones",
                                format_size(limits_.max_header_bytes)));
  }
  if (error && !waits) throw malformed(error.message());
}

void RequestReader::check_body_size(std::uint64_t bytes) const {
  if (incoming.sink) return incoming.sink->check_size(bytes);
  if (bytes <= limits_.max_body_bytes) return;
  throw HttpError(413, "request_too_large",
                  fmt::format("the request's body is larger than {}; send smaller or fewer pictures",
                              format_size(limits_.max_body_bytes)));
}

void RequestReader::on_request_impl(http::verb verb, Text method, Text target, int version, Code& /*error*/) {
  incoming.method = method;
  read_target(target, incoming);
  http11_ = version >= 11;
  head_only_ = verb == http::verb::head;
}

void RequestReader::on_field_impl(http::field /*field*/, Text name, Text value, Code& /*error*/) {
  const auto [entry, is_new] = incoming.headers.try_emplace(ascii::lower(name), value);
  if (!is_new) entry->second.append(", ").append(value);
}

// Pages that are reserved and not yet written cost no memory.
void RequestReader::on_body_init_impl(const boost::optional<std::uint64_t>& length, Code& /*error*/) {
  if (!incoming.sink && length && *length <= limits_.max_body_bytes) incoming.body.reserve(*length);
}

std::size_t RequestReader::on_body_impl(Text piece, Code& /*error*/) {
  body_bytes += piece.size();
  if (incoming.sink) {
    incoming.sink->add(piece);
  } else {
    incoming.body += piece;
  }
  return piece.size();
}

bool RequestReader::read_head(std::string& input) {
  feed(input);
  if (!is_header_done()) return false;
  if (incoming.headers.contains("transfer-encoding") &&
      ascii::lower(incoming.header("transfer-encoding")) != "chunked") {
    throw HttpError(400, "malformed_http", "the only Transfer-Encoding that is taken is chunked; send the body plain");
  }
  return true;
}

bool RequestReader::read_body(std::string& input) {
  check_body_size(content_length().value_or(0));
  feed(input);
  check_body_size(body_bytes);
  return is_done();
}

bool RequestReader::expects_continue() const {
  return http11_ && ascii::lower(incoming.header("expect")) == "100-continue";
}

ResponseBuffer::Framing RequestReader::framing() const {
  return {.http11 = http11_, .head_only = head_only_, .keep_alive = is_done() && keep_alive()};
}

}  // namespace ommat
