#include "server/config_table.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/units.h"

namespace ommat {
namespace {

constexpr double kLongestMilliseconds = 365 * 86400e3;

// From a number and its unit, such as "1.5 h".
std::optional<double> milliseconds_in(std::string_view whole) {
  using Unit = std::pair<std::string_view, double>;
  constexpr Unit kUnits[] = {{"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
  const std::string_view text = ascii::trim(whole);
  const char* first = text.data();
  const char* last = first + text.size();
  double number = 0;
  const auto [end, error] = std::from_chars(first, last, number, std::chars_format::fixed);
  const auto* unit = std::ranges::find(kUnits, ascii::lower(ascii::trim({end, last})), &Unit::first);
  if (error != std::errc() || unit == std::end(kUnits) || !std::isfinite(number)) return std::nullopt;
  return number * unit->second;
}

}  // namespace

toml::table parse_toml(std::string_view text, const std::string& file) {
  refuse_utf16(text, file);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    // After its colon, the parser's message quotes the file.
    const std::string_view words = error.description();
    throw bad_input("{}:{}: is not valid TOML at column {} ({}); put text in straight quotes, and save it as UTF-8",
                    file, error.source().begin.line, error.source().begin.column,
                    ascii::lower(words.substr(0, words.find_first_of(":'"))));
  }
}

const toml::node* ConfigTable::find(std::string_view name) {
  known_.emplace_back(name);
  return table_->get(name);
}

ConfigTable ConfigTable::table(std::string_view name) {
  static const toml::table empty;
  const toml::node* found = find(name);
  if (found != nullptr && !found->is_table()) throw error(name, fmt::format("must be a table; write [{}]", name));
  return {found != nullptr ? *found->as_table() : empty, file_};
}

std::vector<ConfigTable> ConfigTable::tables(std::string_view name) {
  const toml::node* found = find(name);
  if (found == nullptr || (found->is_array() && found->as_array()->empty())) return {};
  if (!found->is_array_of_tables()) throw error(name, fmt::format("must be a list of tables; write [[{}]]", name));
  std::vector<ConfigTable> result;
  for (const toml::node& item : *found->as_array()) result.emplace_back(*item.as_table(), file_);
  return result;
}

std::vector<std::string> ConfigTable::texts(std::string_view name) {
  const toml::node* found = find(name);
  if (found == nullptr) return {};
  const toml::array* items = found->as_array();
  if (items == nullptr || !(items->empty() || items->is_homogeneous(toml::node_type::string))) {
    throw error(name, "must be a list of texts in quotes, in square brackets");
  }
  std::vector<std::string> result;
  for (const toml::node& item : *items) result.push_back(item.as_string()->get());
  return result;
}

std::optional<std::string> ConfigTable::text(std::string_view name) {
  const toml::node* found = find(name);
  if (found == nullptr) return std::nullopt;
  if (!found->is_string()) throw error(name, "must be text in quotes");
  if (ascii::trim(found->as_string()->get()).empty()) throw error(name, "is empty; fill it in");
  return found->as_string()->get();
}

std::optional<bool> ConfigTable::flag(std::string_view name) {
  const toml::node* found = find(name);
  if (found == nullptr) return std::nullopt;
  if (!found->is_boolean()) throw error(name, "must be true or false, without quotes");
  return found->as_boolean()->get();
}

std::optional<std::uint64_t> ConfigTable::number(std::string_view name, std::uint64_t least, std::uint64_t most) {
  const toml::node* found = find(name);
  if (found == nullptr) return std::nullopt;
  const std::int64_t value = found->value_exact<std::int64_t>().value_or(-1);
  if (std::cmp_less(value, least) || std::cmp_greater(value, most)) {
    throw error(name, fmt::format("must be a whole number from {} to {}, without quotes", least, most));
  }
  return value;
}

std::optional<std::uint64_t> ConfigTable::size(std::string_view name, std::uint64_t least, std::uint64_t most) {
  const toml::node* found = find(name);
  if (found == nullptr) return std::nullopt;
  const std::optional<std::uint64_t> bytes =
      parse_size(found->is_integer() ? std::to_string(found->as_integer()->get()) : found->value_or(std::string()));
  if (!bytes || *bytes < least || *bytes > most) {
    throw error(name,
                fmt::format("must be a size from {} to {}, such as \"512MiB\"", format_size(least), format_size(most)));
  }
  return bytes;
}

std::optional<Duration> ConfigTable::duration(std::string_view name, bool may_be_zero) {
  const toml::node* found = find(name);
  if (found == nullptr) return std::nullopt;
  const double least = may_be_zero ? 0 : 1;
  const double milliseconds = milliseconds_in(found->value_or(std::string())).value_or(-1);
  if (milliseconds < least || milliseconds > kLongestMilliseconds) {
    throw error(name, fmt::format("must be a time from {}ms to 365d with its unit, such as \"30s\"", least));
  }
  return round<Duration>(std::chrono::duration<double, std::milli>(milliseconds));
}

void ConfigTable::finish() const {
  for (const auto& [key, value] : *table_) {
    if (std::ranges::count(known_, key.str()) > 0) continue;
    throw bad_input("{}:{}: unknown setting; here you can use {}", file_, key.source().begin.line,
                    fmt::join(known_, ", "));
  }
}

Error ConfigTable::error(std::string_view name, std::string_view problem) const {
  const toml::node* found = table_->get(name);
  const toml::source_region& place = found != nullptr ? found->source() : table_->source();
  return bad_input("{}:{}: '{}' {}", file_, place.begin.line, name, problem);
}

}  // namespace ommat
