#pragma once

#include <cstdint>
#include <string>

namespace ommat {

// page.html, embedded by the build. It is told the limit so that it can refuse a picture before it is sent.
std::string page_html(std::uint64_t max_body_bytes);

}  // namespace ommat
