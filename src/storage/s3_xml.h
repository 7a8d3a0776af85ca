#pragma once

#include <optional>
#include <string>
#include <string_view>

// As much XML as S3's answers use: elements without attributes, and character references.
namespace ommat::s3 {

// What stands inside the first <tag>, as it is. `xml` is moved past that element.
std::optional<std::string_view> take_element(std::string_view& xml, std::string_view tag);

// The text of the first <tag>; empty if there is none.
std::string text_of(std::string_view xml, std::string_view tag);

}  // namespace ommat::s3
