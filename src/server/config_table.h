#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/time.h"

namespace ommat {

// One table of a TOML file, read by type. An absent setting gives nothing; a wrong one throws, with its line.
class ConfigTable {
 public:
  static ConfigTable parse(std::string_view text, const std::string& file);

  // Throws if the table has any setting but these.
  void allow_only(std::initializer_list<std::string_view> names) const;

  // Empty if absent.
  [[nodiscard]] ConfigTable table(std::string_view name) const;
  [[nodiscard]] std::vector<ConfigTable> tables(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view name) const;

  [[nodiscard]] std::optional<std::string> text(std::string_view name) const;
  [[nodiscard]] std::optional<bool> flag(std::string_view name) const;
  [[nodiscard]] std::optional<std::uint64_t> number(std::string_view name, std::uint64_t least,
                                                    std::uint64_t most) const;
  [[nodiscard]] std::optional<std::uint64_t> size(std::string_view name, std::uint64_t least, std::uint64_t most) const;
  [[nodiscard]] std::optional<Duration> duration(std::string_view name, bool may_be_zero = false) const;

  // At the setting's line, or without that setting at the table's.
  [[nodiscard]] Error error(std::string_view name, std::string_view problem) const;

 private:
  struct Node;

  explicit ConfigTable(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  std::shared_ptr<const Node> node_;
};

}  // namespace ommat
