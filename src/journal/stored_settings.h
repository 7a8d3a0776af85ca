#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/option.h"
#include "journal/settings.h"

// Reads a job's options back from its settings. An option that was not given, or that an older ommat lacked, is absent.
namespace ommat {

std::optional<std::string> stored_text(const Settings& settings, Option name);

// Separated by commas, with \, for a comma inside one.
std::vector<std::string> stored_list(const Settings& settings, Option name);

template <typename Number>
std::optional<Number> stored_number(const Settings& settings, Option name) {
  const std::optional<std::string> text = stored_text(settings, name);
  if (!text) return std::nullopt;
  Number number{};
  const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), number);
  if (error != std::errc() || end != text->data() + text->size()) {
    throw bad_input("the job's journal has '{}' for {}, which is no number; restore it from a copy", *text, name);
  }
  return number;
}

// The reverse of settings_of(const Request&).
Request stored_request(const Settings& settings);

}  // namespace ommat
