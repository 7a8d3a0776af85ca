#pragma once

#include <filesystem>
#include <optional>

namespace ommat {

// The first file of trusted certificates that exists: `built_in`, which is libcurl's and may be null, then the
// system's, then that of the conda environment which ommat is installed in. A wheel's libcurl cannot know where it will
// run.
std::optional<std::filesystem::path> find_certificates(const char* built_in);

}  // namespace ommat
