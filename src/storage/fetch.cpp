#include "storage/fetch.h"

#include <string_view>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "storage/http.h"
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

// In the standard alphabet or the URL-safe one; -1 in neither.
int base64_digit(char c) {
  if (c >= 'A' && c <= 'Z') return c - 'A';
  if (c >= 'a' && c <= 'z') return c - 'a' + 26;
  if (c >= '0' && c <= '9') return c - '0' + 52;
  if (c == '+' || c == '-') return 62;
  if (c == '/' || c == '_') return 63;
  return -1;
}

Bytes download(const std::string& url, std::uint64_t max_bytes, const std::stop_token& stop) {
  const std::string name = shown_url(url);
  Bytes content;
  HttpRequest request{.url = spaces_encoded(url), .stop = stop};
  request.on_head = [&](const HttpResponse& head) {
    if (ascii::to_number(head.header("content-length")) > max_bytes) throw too_large(name, max_bytes);
  };
  request.on_body = [&](ByteView piece) {
    if (piece.size() > max_bytes - content.size()) throw too_large(name, max_bytes);
    content.insert(content.end(), piece.begin(), piece.end());
  };

  const HttpResponse response = HttpClient().send(request);
  if (response.ok()) return content;
  if (response.status >= 500 || response.status == 429 || response.status == 408) {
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
  const std::string payload = percent_decode(url.substr(comma + 1));
  Bytes content;
  std::uint32_t pending = 0;
  int pending_bits = 0;
  for (const char c : std::string_view(payload).substr(0, payload.find_last_not_of("= \t\r\n") + 1)) {
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') continue;
    const int digit = base64_digit(c);
    if (digit < 0) throw bad_input("{}: holds '{}', which is not base64", kDataUrlName, ascii::printable({&c, 1}));
    pending = pending << 6 | static_cast<std::uint32_t>(digit);
    pending_bits += 6;
    if (pending_bits < 8) continue;
    if (content.size() == max_bytes) throw too_large(kDataUrlName, max_bytes);
    pending_bits -= 8;
    content.push_back(static_cast<std::uint8_t>(pending >> pending_bits));
  }
  if (pending_bits == 6) throw bad_input("{}: its base64 is cut short; copy all of it", kDataUrlName);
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
