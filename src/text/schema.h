#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "base/units.h"

namespace ommat {

inline constexpr std::size_t kMaxSchemaBytes = 256 * kKiB;
inline constexpr std::size_t kMaxSubschemas = 5000;
// In all of a schema. The time to compile an object grows with the square of its properties.
inline constexpr std::size_t kMaxSchemaProperties = 1000;

// In each, `name` says in an error whose schema it is.
Json parse_schema(std::string_view text, std::string_view name);

// Only the keywords that say which values are valid. Throws if the schema has one that would not be enforced.
Json without_annotations(Json schema, std::string_view name);

// A Lark expression for the JSON texts that satisfy `schema`, with no whitespace but an optional space after ':' and
// ','. Throws if the schema has a keyword that would not be enforced.
std::string schema_to_lark(Json schema, std::string_view name);

}  // namespace ommat
