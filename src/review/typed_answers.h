#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "label/labeller.h"

namespace ommat {

inline constexpr std::size_t kMaxCheckBytes = 64 * kKiB;

// Reads what a person gives as the answer to one prompt.
class TypedAnswers {
 public:
  TypedAnswers(const LabelQuestions& questions, std::size_t prompt);

  // The choice that is spelled so, or else the only one that differs just in letter case, Unicode form or outer spaces.
  [[nodiscard]] std::optional<std::size_t> choice_named(std::string_view text) const;

  // As the job would spell it. Throws Fault::bad_input if the job could not have given it.
  [[nodiscard]] std::string read(std::string_view text) const;

 private:
  std::vector<std::string> choices_;
  std::map<std::string, std::optional<std::size_t>, std::less<>> spellings_;  // none where two choices share one
  std::optional<std::string> schema_;
};

}  // namespace ommat
