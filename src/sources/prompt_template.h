#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "journal/item.h"

namespace ommat {

// A prompt with {placeholders}. Braces hold one if they hold a field's name or a single word; all others, such as
// JSON's, stay as they are. {{name}} is the text {name}.
class PromptTemplate {
 public:
  // Throws if a placeholder is not among `field_names`.
  PromptTemplate(std::string_view text, const std::vector<std::string>& field_names);

  // The fields that it uses.
  [[nodiscard]] const std::vector<std::string>& fields() const { return fields_; }

  // Values go in as they are, and are not searched for placeholders.
  [[nodiscard]] std::string fill(const ItemFields& values) const;

 private:
  std::vector<std::string> texts_;  // around the fields, so one more than those
  std::vector<std::string> fields_;
};

}  // namespace ommat
