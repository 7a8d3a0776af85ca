#pragma once

#include <string>
#include <string_view>

namespace ommat {

bool is_utf8(std::string_view text);

// Turns bytes that arrive in pieces into valid UTF-8. The whole is the same however the pieces were cut: each
// ill-formed run becomes U+FFFD, as in Python's errors="replace".
class Utf8Stream {
 public:
  // Holds back an unfinished last character.
  std::string push(std::string_view bytes);
  std::string finish();

 private:
  std::string pending_;
};

}  // namespace ommat
