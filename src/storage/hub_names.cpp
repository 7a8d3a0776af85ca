#include "storage/hub_names.h"

#include <algorithm>

namespace ommat::hub {
namespace {

constexpr std::size_t kMaxNameLength = 96;  // The Hub's own limit.
constexpr std::size_t kMaxPathLength = 255;

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_hex(std::string_view text) { return text.find_first_not_of("0123456789abcdef") == std::string_view::npos; }

// "--" is barred because it stands for the slash in the cache's folder names.
bool is_name(std::string_view text) {
  const auto is_word = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  return !text.empty() && text.size() <= kMaxNameLength && is_word(text.front()) && is_word(text.back()) &&
         std::ranges::all_of(text, [&](char c) { return is_word(c) || c == '-' || c == '.'; }) && !holds(text, "--") &&
         !holds(text, "..");
}

}  // namespace

std::optional<ModelName> ModelName::parse(std::string_view text) {
  const std::size_t at = text.find('@');
  const std::string_view repository = text.substr(0, at);
  const std::string_view revision = at == std::string_view::npos ? "main" : text.substr(at + 1);
  const std::size_t slash = repository.find('/');
  if (slash == std::string_view::npos || !is_name(repository.substr(0, slash)) ||
      !is_name(repository.substr(slash + 1)) || !is_inner_path(revision)) {
    return std::nullopt;
  }
  return ModelName{std::string(repository), std::string(revision)};
}

bool is_sha1(std::string_view text) { return text.size() == 40 && is_hex(text); }

bool is_sha256(std::string_view text) { return text.size() == 64 && is_hex(text); }

bool is_inner_path(std::string_view text) {
  if (text.size() > kMaxPathLength) return false;
  if (std::ranges::any_of(text, [](char c) { return c < ' ' || c > '~' || c == '\\'; })) return false;
  const std::string fenced = '/' + std::string(text) + '/';
  return !holds(fenced, "//") && !holds(fenced, "/./") && !holds(fenced, "/../");
}

}  // namespace ommat::hub
