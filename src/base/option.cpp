#include "base/option.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "base/ascii.h"

namespace ommat {
namespace {

std::atomic<OptionStyle> option_style = OptionStyle::flags;

// The flag is repeated, where Python takes a list.
bool is_list(Option option) { return std::string_view(option.flag) == option::kCamera.flag; }

}  // namespace

void set_option_style(OptionStyle style) { option_style = style; }

std::string format_as(Option option) {
  if (option_style == OptionStyle::flags) return option.flag;
  std::string name = ascii::lower(ascii::trim(option.flag, "-"));
  std::ranges::replace(name, '-', '_');
  return is_list(option) ? name + "s" : name;
}

std::string Option::with(std::string_view value) const {
  if (option_style == OptionStyle::flags) return fmt::format("{} {}", *this, value);
  return is_list(*this) ? fmt::format("{}=['{}']", *this, value) : fmt::format("{}='{}'", *this, value);
}

}  // namespace ommat
