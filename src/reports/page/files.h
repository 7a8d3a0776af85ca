#pragma once

#include <string_view>

namespace ommat {

// The files of this folder, embedded by the build.
std::string_view report_html();
std::string_view report_css();
std::string_view report_js();

}  // namespace ommat
