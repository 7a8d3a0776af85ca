#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace ommat {

// The bytes behind a path, an http(s) URL or a base64 data: URL. It opens local files and any address, so it is for
// values that the machine's own user gave, never for a remote client's.
Bytes fetch(const std::string& path_or_url, std::uint64_t max_bytes, const std::stop_token& stop = {});

bool is_data_url(std::string_view text);

// The bytes in a base64 data: URL. It opens nothing, so it is safe for a remote client's values.
Bytes decode_data_url(std::string_view url, std::uint64_t max_bytes);

// A short name for the same value in messages: without credentials, a query or a data: URL's payload.
std::string source_name(const std::string& path_or_url);

}  // namespace ommat
