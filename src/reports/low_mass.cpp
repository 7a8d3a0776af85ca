#include "reports/low_mass.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/option.h"
#include "base/unicode.h"

namespace ommat {

bool names_choices(const Request& request, std::string_view question) {
  const auto spaced = [](std::string_view words) { return " " + plain_text(words) + " "; };
  std::string text = spaced(question);
  for (const Message& message : request.messages) {
    for (const Part& part : message.parts) {
      if (const auto* words = std::get_if<std::string>(&part)) text += spaced(*words);
    }
  }
  return std::ranges::all_of(request.answer_choices,
                             [&](const std::string& choice) { return text.find(spaced(choice)) != text.npos; });
}

std::string low_mass_advice(bool are_choices_named) {
  if (!are_choices_named) return "name the choices in the prompt, or add one that is missing";
  return fmt::format("tell the model to answer with the choice alone, or see what it says without {}",
                     option::kChoices);
}

}  // namespace ommat
