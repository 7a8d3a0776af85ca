#include "support/files.h"

#include <cstdlib>
#include <fstream>
#include <stdexcept>

namespace ommat::testing {

TempFolder::TempFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "ommat-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  path_ = pattern;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TempFolder::write(const std::string& name, std::string_view content) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

std::filesystem::path tiny_model(const std::string& name) { return std::filesystem::path(OMMAT_TINY_MODELS) / name; }

}  // namespace ommat::testing
