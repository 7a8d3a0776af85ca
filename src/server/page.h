#pragma once

#include <string_view>

namespace ommat {

// page.html, embedded by the build.
std::string_view page_html();

}  // namespace ommat
