#pragma once

#include <string>
#include <string_view>

namespace ommat {

// Whether it starts with http:// or https://, in any case.
bool is_http_url(std::string_view text);

// Without credentials, query and fragment, which may hold secrets. Takes malformed URLs too.
std::string shown_url(std::string_view url);

// Equal in scheme, host and port. A malformed URL equals nothing.
bool same_origin(const std::string& first, const std::string& second);

// Where `reference` leads from the page at `base`; `reference` itself if either is malformed.
std::string resolve_url(const std::string& base, const std::string& reference);

// Escapes all but letters, digits, "-._~" and the characters of `kept`.
std::string percent_encode(std::string_view text, std::string_view kept = "");
std::string percent_decode(std::string_view text);

// A URL as people paste it, made fit to send.
std::string spaces_encoded(std::string_view url);

}  // namespace ommat
