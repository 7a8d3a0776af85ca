#pragma once

#include <string_view>

namespace ommat {

// The files beside this one, embedded by the build.
std::string_view review_html();
std::string_view review_css();
std::string_view review_js();

}  // namespace ommat
