#include "eval/scorer_regex.h"

#include <boost/regex.hpp>
#include <stdexcept>
#include <string>

#include "base/ascii.h"
#include "base/error.h"

namespace ommat {

Scorer make_regex_scorer(std::string_view pattern) {
  if (pattern.size() > kMaxPatternBytes) {
    throw bad_input("the pattern has {} bytes, and the limit is {}; shorten it", pattern.size(), kMaxPatternBytes);
  }
  boost::wregex regex;
  try {
    // As in Perl and Python, ^ and $ hold at the ends only, and a dot is no line break.
    regex.assign(code_points(pattern), boost::wregex::perl | boost::wregex::no_mod_m | boost::wregex::no_mod_s);
  } catch (const std::runtime_error& error) {
    const std::string_view cause = error.what();
    throw bad_input("'{}' is no regular expression ({}); fix it, or put \\ before a plain sign",
                    ascii::printable(pattern), cause.substr(0, cause.find(". ")));
  }
  return [regex](std::string_view answer) {
    const std::wstring text = code_points(ascii::trim(answer));
    try {
      return Verdict{boost::regex_search(text, regex)};
    } catch (const std::runtime_error&) {
      throw bad_input("the pattern needs too much work for this answer; write it without nested repeats like (a+)+");
    }
  };
}

}  // namespace ommat
