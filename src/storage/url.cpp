#include "storage/url.h"

#include <curl/curl.h>

#include <fmt/format.h>
#include <memory>
#include <optional>

#include "base/ascii.h"

namespace ommat {
namespace {

using ParsedUrl = std::unique_ptr<CURLU, decltype(&curl_url_cleanup)>;

// By libcurl's parser, so that the host judged is the host connected to. Null if malformed.
ParsedUrl parse(const std::string& url) {
  ParsedUrl parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) parsed.reset();
  return parsed;
}

std::string part_of(const ParsedUrl& url, CURLUPart part, unsigned flags) {
  char* text = nullptr;
  if (curl_url_get(url.get(), part, &text, flags) != CURLUE_OK) return "";
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
  return text;
}

}  // namespace

bool is_http_url(std::string_view text) {
  const std::string start = ascii::lower(text.substr(0, 8));
  return start.starts_with("http://") || start.starts_with("https://");
}

std::string shown_url(std::string_view url) {
  url = url.substr(0, url.find_first_of("?#"));
  const std::size_t separator = url.find("://");
  const std::string_view scheme = url.substr(0, separator == std::string_view::npos ? 0 : separator + 3);
  std::string_view rest = url.substr(scheme.size());
  const std::size_t at = rest.substr(0, rest.find('/')).rfind('@');
  if (at != std::string_view::npos) rest.remove_prefix(at + 1);
  return ascii::printable(std::string(scheme).append(rest));
}

bool same_origin(const std::string& first, const std::string& second) {
  const ParsedUrl one = parse(first);
  const ParsedUrl other = parse(second);
  const auto same = [&](CURLUPart part) {
    return ascii::lower(part_of(one, part, CURLU_DEFAULT_PORT)) ==
           ascii::lower(part_of(other, part, CURLU_DEFAULT_PORT));
  };
  return one && other && same(CURLUPART_SCHEME) && same(CURLUPART_HOST) && same(CURLUPART_PORT);
}

std::string resolve_url(const std::string& base, const std::string& reference) {
  // Servers do send spaces and UTF-8 in a Location.
  constexpr unsigned kLenient = CURLU_ALLOW_SPACE | CURLU_URLENCODE | CURLU_NON_SUPPORT_SCHEME;
  const ParsedUrl url = parse(base);
  if (!url || curl_url_set(url.get(), CURLUPART_URL, reference.c_str(), kLenient) != CURLUE_OK) return reference;
  return part_of(url, CURLUPART_URL, 0);
}

std::string percent_encode(std::string_view text, std::string_view kept) {
  std::string result;
  for (const char c : text) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
                       c == '.' || c == '_' || c == '~';
    if (plain || kept.find(c) != std::string_view::npos) {
      result += c;
    } else {
      result += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return result;
}

std::string spaces_encoded(std::string_view url) {
  std::string result;
  for (const char c : url) result += c == ' ' ? "%20" : std::string(1, c);
  return result;
}

std::string percent_decode(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool escape = text[i] == '%' && i + 2 < text.size();
    const std::optional<std::uint64_t> byte = escape ? ascii::to_number(text.substr(i + 1, 2), 16) : std::nullopt;
    result += byte ? static_cast<char>(*byte) : text[i];
    if (byte) i += 2;
  }
  return result;
}

}  // namespace ommat
