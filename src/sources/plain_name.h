#pragma once

#include <string>
#include <string_view>

namespace ommat {

// Any text as one part of a path, which Linux, macOS and Windows all take as it is and do not hide. It has at most 200
// bytes, which leaves room for a number and a suffix.
std::string plain_name(std::string_view text);

}  // namespace ommat
