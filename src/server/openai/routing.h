#pragma once

#include <fmt/ranges.h>
#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "server/http/exchange.h"
#include "server/openai/field.h"

// What every route needs to read its path, method, query and headers.
namespace ommat::openai {

inline std::optional<std::string_view> value_of(const Incoming::Fields& fields, std::string_view name) {
  const auto found = fields.find(name);
  if (found == fields.end()) return std::nullopt;
  return found->second;
}

// What follows `prefix` in the path.
inline std::optional<std::string_view> after(std::string_view path, std::string_view prefix) {
  if (!path.starts_with(prefix) || path == prefix) return std::nullopt;
  return path.substr(prefix.size());
}

inline ApiError invalid(const std::string& name, std::string_view why) {
  return {400, "invalid_value", fmt::format("{}: {}", name, why), name};
}

// Throws a 405 rather than say no.
[[nodiscard]] inline bool accepts(const Exchange& exchange, Names methods) {
  const Incoming& incoming = exchange.incoming;
  if (std::ranges::find(methods, incoming.method) != methods.end()) return true;
  const std::string allowed = fmt::format("{}", fmt::join(methods, ", "));
  exchange.reply->set_headers({{"allow", allowed}});
  throw ApiError(405, "method_not_allowed",
                 fmt::format("{}: takes {}, not {}", shown(incoming.path), allowed, shown(incoming.method)));
}

}  // namespace ommat::openai
