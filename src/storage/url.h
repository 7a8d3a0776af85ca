#pragma once

#include <string>
#include <string_view>

namespace ommat {

// Whether it starts with http:// or https://, in any case.
bool is_http_url(std::string_view text);

// Without credentials, query and fragment, which may hold secrets. Takes malformed URLs too.
std::string without_secrets(std::string_view url);
// The same for a message: printable, and cut short.
std::string shown_url(std::string_view url);

// Equal in scheme, host and port. A malformed URL equals nothing.
bool same_origin(const std::string& first, const std::string& second);

// Where `reference` leads from the page at `base`; `reference` itself if either is malformed.
std::string resolve_url(const std::string& base, const std::string& reference);

// Escapes all but letters, digits and "-._~". A path keeps its slashes too.
std::string percent_encode(std::string_view text);
std::string percent_encode_path(std::string_view path);
std::string percent_decode(std::string_view text);

// Pasted URLs often hold spaces, which HTTP forbids.
std::string spaces_encoded(std::string_view url);

}  // namespace ommat
