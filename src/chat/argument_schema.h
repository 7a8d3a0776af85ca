#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/request.h"

namespace ommat {

// A tool's JSON Schema, taken apart for notations that write some of its values in their own way.
class ArgumentSchema {
 public:
  // Text that can be written as it is.
  struct Text {
    std::vector<std::string> options;  // with none, any text
    bool may_be_null = false;
  };

  struct Member {
    std::string key;
    const Json* schema = nullptr;
    bool is_required = false;
  };

  explicit ArgumentSchema(const Tool& tool);

  [[nodiscard]] const Json& root() const { return root_; }

  // Each of these gives nothing unless `schema`, which is a part of the root, says exactly that and no more.
  [[nodiscard]] std::optional<Text> text(const Json& schema) const;
  [[nodiscard]] std::optional<std::vector<Member>> members(const Json& schema) const;
  [[nodiscard]] const Json* items(const Json& schema) const;
  [[nodiscard]] const Json* beside_null(const Json& schema) const;

  // A Lark expression for it in JSON.
  [[nodiscard]] std::string json_lark(const Json& schema) const;

 private:
  [[nodiscard]] const Json* resolved(const Json& schema) const;

  std::string name_;
  Json root_;
  bool can_be_split_;
};

}  // namespace ommat
