#include "base/option.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "base/ascii.h"

namespace ommat {
namespace {

std::atomic<OptionStyle> option_style = OptionStyle::flags;

}  // namespace

void set_option_style(OptionStyle style) { option_style = style; }

std::string format_as(Option option) {
  if (option_style == OptionStyle::flags) return option.flag;
  std::string name = ascii::lower(ascii::trim(option.flag, "-"));
  std::ranges::replace(name, '-', '_');
  return name == "camera" ? "cameras" : name;  // the flag is repeated, where Python takes a list
}

std::string Option::with(std::string_view value) const {
  return option_style == OptionStyle::flags ? fmt::format("{} {}", *this, value) : fmt::format("{}='{}'", *this, value);
}

}  // namespace ommat
