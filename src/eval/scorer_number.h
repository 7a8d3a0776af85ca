#pragma once

#include <optional>
#include <string_view>

namespace ommat {

struct WrittenNumber {
  double value = 0;
  char decimal_mark = 0;   // a point or a comma, where the text leaves no doubt which it uses
  char doubtful_mark = 0;  // of "1,234" and "1.234", which are read as in English
};

// A text that is one number in digits and nothing else, but for a currency or percent sign: "-$1,234.50", "1,5", "3/4".
std::optional<WrittenNumber> read_number(std::string_view text);

// The number that an answer gives: the first after its last "answer" or "=", or else its first. Digits go before
// English words ("twenty-one"), and those before "no" and "none", which are 0.
std::optional<double> find_number(std::string_view answer);

}  // namespace ommat
