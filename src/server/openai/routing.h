#pragma once

#include <fmt/ranges.h>
#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "server/gateway.h"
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

// Whether the path is `route`, or below it.
inline bool is_under(std::string_view path, std::string_view route) {
  return path.starts_with(route) && (path == route || path[route.size()] == '/');
}

// Returns true or throws a 405, so that it can end the condition that matches a path.
[[nodiscard]] inline bool accepts(const Exchange& exchange, Names methods) {
  const Incoming& incoming = exchange.incoming;
  if (std::ranges::find(methods, incoming.method) != methods.end()) return true;
  const std::string allowed = fmt::format("{}", fmt::join(methods, ", "));
  exchange.reply->set_headers({{"allow", allowed}});
  throw HttpError(405, "method_not_allowed",
                  fmt::format("{}: takes {}, not {}", shown(incoming.path), allowed, shown(incoming.method)));
}

}  // namespace ommat::openai
