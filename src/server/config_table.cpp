#include "server/config_table.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/units.h"

namespace ommat {
namespace {

struct Unit {
  std::string_view name;
  double worth;
};

constexpr Unit kMilliseconds[] = {{"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
constexpr double kLongestMilliseconds = 365 * 86400e3;

// A number and its unit, such as "1.5 h".
std::optional<double> quantity(const toml::node& node, std::span<const Unit> units) {
  const std::string whole = node.value_or(std::string());
  const std::string_view text = ascii::trim(whole);
  const char* first = text.data();
  const char* last = first + text.size();
  double number = 0;
  const auto [end, error] = std::from_chars(first, last, number, std::chars_format::fixed);
  const auto unit = std::ranges::find(units, ascii::lower(ascii::trim({end, last})), &Unit::name);
  if (error != std::errc() || unit == units.end() || !std::isfinite(number)) return std::nullopt;
  return number * unit->worth;
}

}  // namespace

struct ConfigTable::Node {
  std::shared_ptr<const toml::table> root;
  const toml::table* table;
  std::string file;
};

ConfigTable ConfigTable::parse(std::string_view text, const std::string& file) {
  refuse_utf16(text, file);
  try {
    const auto root = std::make_shared<const toml::table>(toml::parse(text));
    return ConfigTable(std::make_shared<Node>(Node{root, root.get(), file}));
  } catch (const toml::parse_error& error) {
    // After its colon, the parser's message quotes the file.
    const std::string_view words = error.description();
    throw bad_input("{}:{}: is not valid TOML at column {} ({}); put text in straight quotes, and save it as UTF-8",
                    file, error.source().begin.line, error.source().begin.column,
                    ascii::lower(words.substr(0, words.find_first_of(":'"))));
  }
}

void ConfigTable::allow_only(std::initializer_list<std::string_view> names) const {
  for (const auto& [key, value] : *node_->table) {
    if (std::ranges::find(names, key.str()) != names.end()) continue;
    throw bad_input("{}:{}: unknown setting; here you can use {}", node_->file, key.source().begin.line,
                    fmt::join(names, ", "));
  }
}

ConfigTable ConfigTable::table(std::string_view name) const {
  static const toml::table empty;
  const toml::node* found = node_->table->get(name);
  if (found != nullptr && !found->is_table()) throw error(name, fmt::format("must be a table; write [{}]", name));
  return ConfigTable(std::make_shared<Node>(Node{node_->root, found ? found->as_table() : &empty, node_->file}));
}

std::vector<ConfigTable> ConfigTable::tables(std::string_view name) const {
  const toml::node* found = node_->table->get(name);
  if (found == nullptr || (found->is_array() && found->as_array()->empty())) return {};
  if (!found->is_array_of_tables()) throw error(name, fmt::format("must be a list of tables; write [[{}]]", name));
  std::vector<ConfigTable> result;
  for (const toml::node& item : *found->as_array()) {
    result.push_back(ConfigTable(std::make_shared<Node>(Node{node_->root, item.as_table(), node_->file})));
  }
  return result;
}

std::vector<std::string> ConfigTable::texts(std::string_view name) const {
  const toml::node* found = node_->table->get(name);
  if (found == nullptr) return {};
  const toml::array* items = found->as_array();
  if (items == nullptr || !(items->empty() || items->is_homogeneous(toml::node_type::string))) {
    throw error(name, "must be a list of texts in quotes, in square brackets");
  }
  std::vector<std::string> result;
  for (const toml::node& item : *items) result.push_back(item.as_string()->get());
  return result;
}

std::optional<std::string> ConfigTable::text(std::string_view name) const {
  const toml::node* found = node_->table->get(name);
  if (found == nullptr) return std::nullopt;
  if (!found->is_string()) throw error(name, "must be text in quotes");
  if (ascii::trim(found->as_string()->get()).empty()) throw error(name, "is empty; fill it in");
  return found->as_string()->get();
}

std::optional<bool> ConfigTable::flag(std::string_view name) const {
  const toml::node* found = node_->table->get(name);
  if (found == nullptr) return std::nullopt;
  if (!found->is_boolean()) throw error(name, "must be true or false, without quotes");
  return found->as_boolean()->get();
}

std::optional<std::uint64_t> ConfigTable::number(std::string_view name, std::uint64_t least, std::uint64_t most) const {
  const toml::node* found = node_->table->get(name);
  if (found == nullptr) return std::nullopt;
  const std::int64_t value = found->value_exact<std::int64_t>().value_or(-1);
  if (std::cmp_less(value, least) || std::cmp_greater(value, most)) {
    throw error(name, fmt::format("must be a whole number from {} to {}, without quotes", least, most));
  }
  return value;
}

std::optional<std::uint64_t> ConfigTable::size(std::string_view name, std::uint64_t least, std::uint64_t most) const {
  const toml::node* found = node_->table->get(name);
  if (found == nullptr) return std::nullopt;
  const std::optional<std::uint64_t> bytes =
      parse_size(found->is_integer() ? std::to_string(found->as_integer()->get()) : found->value_or(std::string()));
  if (!bytes || *bytes < least || *bytes > most) {
    throw error(name,
                fmt::format("must be a size from {} to {}, such as \"512MiB\"", format_size(least), format_size(most)));
  }
  return bytes;
}

std::optional<Duration> ConfigTable::duration(std::string_view name, bool may_be_zero) const {
  const toml::node* found = node_->table->get(name);
  if (found == nullptr) return std::nullopt;
  const double least = may_be_zero ? 0 : 1;
  const double milliseconds = quantity(*found, kMilliseconds).value_or(-1);
  if (milliseconds < least || milliseconds > kLongestMilliseconds) {
    throw error(name, fmt::format("must be a time from {}ms to 365d with its unit, such as \"30s\"", least));
  }
  return round<Duration>(std::chrono::duration<double, std::milli>(milliseconds));
}

Error ConfigTable::error(std::string_view name, std::string_view problem) const {
  const toml::node* found = node_->table->get(name);
  const toml::source_region& place = found != nullptr ? found->source() : node_->table->source();
  return bad_input("{}:{}: '{}' {}", node_->file, place.begin.line, name, problem);
}

}  // namespace ommat
