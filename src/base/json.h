#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace ommat {

inline constexpr int kMaxJsonDepth = 64;

// A parsed value takes far more memory than its text, and an object takes time in the square of its members.
struct JsonLimits {
  std::size_t values = SIZE_MAX;   // inside the outermost one
  std::size_t members = SIZE_MAX;  // of one object
};

// Takes UTF-8 with or without a byte-order mark. `name` says in an error whose text it is.
Json parse_json(std::string_view text, std::string_view name, const JsonLimits& limits = {});

// The library's own parser, with none of the limits above. It takes seconds to compile, so modules call these.
Json from_text(std::string_view text);
bool is_json(std::string_view text);

// Gives a discarded value, and does not throw, if the text cannot be parsed.
Json json_or_discarded(std::string_view text);

// Bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& json, int indent = -1);
// The same, but a string comes without quotes or escapes.
std::string unquoted_text(const Json& json);

// Null if the key is absent, or `object` is no object.
const Json& json_at(const Json& object, std::string_view key);
// Empty unless there is a string.
std::string text_at(const Json& object, std::string_view key);

}  // namespace ommat
