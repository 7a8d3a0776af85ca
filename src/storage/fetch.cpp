#include "storage/fetch.h"

#include <simdutf.h>

#include <string_view>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "storage/retry.h"
#include "storage/url.h"

namespace ommat {
namespace {

constexpr std::string_view kDataUrlName = "the data: URL";

bool has_scheme(std::string_view text) {
  const std::size_t separator = text.find("://");
  return separator != std::string_view::npos && text.find('/') == separator + 1;
}

Error too_large(std::string_view name, std::uint64_t max_bytes) {
  return bad_input("{}: is too large: the limit is {}", name, format_size(max_bytes));
}

Bytes download(const std::string& url, std::uint64_t max_bytes, const std::stop_token& stop) {
  const std::string name = shown_url(url);
  Bytes content;
  HttpRequest request{.url = spaces_encoded(url), .stop = stop};
  request.on_head = [&](const HttpResponse& head) {
    if (head.content_length() > max_bytes) throw too_large(name, max_bytes);
  };
  request.on_body = [&](ByteView piece) {
    if (piece.size() > max_bytes - content.size()) throw too_large(name, max_bytes);
    content.insert(content.end(), piece.begin(), piece.end());
  };

  const HttpResponse response = HttpClient().send(request);
  if (response.ok()) return content;
  if (is_temporary_status(response.status)) {
    throw failure("{}: the server answered HTTP {}; try again later", name, response.status);
  }
  throw bad_input("{}: the server answered HTTP {}; check the address, or save the file and give its path", name,
                  response.status);
}

}  // namespace

bool is_data_url(std::string_view text) { return ascii::lower(text.substr(0, 5)) == "data:"; }

Bytes decode_data_url(std::string_view url, std::uint64_t max_bytes) {
  const std::size_t comma = url.find(',');
  if (comma == std::string_view::npos || !ascii::lower(url.substr(0, comma)).ends_with(";base64")) {
    throw bad_input("{}: is not base64; write it as data:image/png;base64,...", kDataUrlName);
  }
  std::string payload = percent_decode(url.substr(comma + 1));
  payload.erase(payload.find_last_not_of("= \t\r\n") + 1);  // Any amount of padding is accepted.
  Bytes content(simdutf::maximal_binary_length_from_base64(payload));
  const auto [error, count] = simdutf::base64_to_binary(payload, content, simdutf::base64_default_or_url);
  if (error == simdutf::INVALID_BASE64_CHARACTER) {
    throw bad_input("{}: holds '{}', which is not base64", kDataUrlName, ascii::printable(payload.substr(count, 1)));
  }
  if (error != simdutf::SUCCESS) throw bad_input("{}: its base64 is cut short; copy all of it", kDataUrlName);
  if (count > max_bytes) throw too_large(kDataUrlName, max_bytes);
  content.resize(count);
  return content;
}

Bytes fetch(const std::string& path_or_url, std::uint64_t max_bytes, const std::stop_token& stop) {
  if (is_http_url(path_or_url)) return download(path_or_url, max_bytes, stop);
  if (has_scheme(path_or_url)) {
    throw bad_input("{}: only http, https and data: URLs can be read; for a file, give its path",
                    shown_url(path_or_url));
  }
  std::error_code ignored;
  if (is_data_url(path_or_url) && !std::filesystem::exists(path_or_url, ignored)) {
    return decode_data_url(path_or_url, max_bytes);
  }
  return read_file(path_or_url, max_bytes, stop);
}

std::string source_name(const std::string& path_or_url) {
  if (has_scheme(path_or_url)) return shown_url(path_or_url);
  return is_data_url(path_or_url) ? std::string(kDataUrlName) : path_or_url;
}

}  // namespace ommat
