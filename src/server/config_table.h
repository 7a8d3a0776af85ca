#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include "base/error.h"
#include "base/time.h"

namespace ommat {

toml::table parse_toml(std::string_view text, const std::string& file);

// One table of a TOML file, read by type. An absent setting gives nothing; a wrong one throws, with its line.
class ConfigTable {
 public:
  ConfigTable(const toml::table& table, std::string file) : table_(&table), file_(std::move(file)) {}

  // Empty if absent.
  [[nodiscard]] ConfigTable table(std::string_view name);
  [[nodiscard]] std::vector<ConfigTable> tables(std::string_view name);
  [[nodiscard]] std::vector<std::string> texts(std::string_view name);

  [[nodiscard]] std::optional<std::string> text(std::string_view name);
  [[nodiscard]] std::optional<bool> flag(std::string_view name);
  [[nodiscard]] std::optional<std::uint64_t> number(std::string_view name, std::uint64_t least, std::uint64_t most);
  [[nodiscard]] std::optional<std::uint64_t> size(std::string_view name, std::uint64_t least, std::uint64_t most);
  [[nodiscard]] std::optional<Duration> duration(std::string_view name, bool may_be_zero = false);

  // Throws if the table has a setting that was not asked for.
  void finish() const;

  // At the setting's line, or without that setting at the table's.
  [[nodiscard]] Error error(std::string_view name, std::string_view problem) const;

 private:
  const toml::node* find(std::string_view name);

  const toml::table* table_;
  std::string file_;
  std::vector<std::string> known_;
};

}  // namespace ommat
