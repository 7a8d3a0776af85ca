#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace ommat {

inline constexpr int kMaxJsonDepth = 64;

// Takes UTF-8 with or without a byte-order mark. `name` says in an error whose text it is.
Json parse_json(std::string_view text, std::string_view name);

// The library's own parser, with none of the limits above. It takes seconds to compile, so modules call these three.
Json from_text(std::string_view text);
Json json_or_discarded(std::string_view text);
bool is_json(std::string_view text);

// Bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& json, int indent = -1);

}  // namespace ommat
