#pragma once

#include <map>
#include <optional>
#include <string>

namespace ommat::s3 {

// A section's settings. One that is indented under another, as under "s3 =", is named like "s3.addressing_style".
using Section = std::map<std::string, std::string>;

// From ~/.aws/config and ~/.aws/credentials, of which the second wins. Nothing if neither has it.
std::optional<Section> read_profile(const std::string& name);

// [services NAME] in ~/.aws/config.
std::optional<Section> read_services(const std::string& name);

}  // namespace ommat::s3
