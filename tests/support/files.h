#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace ommat::testing {

// A new folder that is removed with its contents at the end of the scope.
class TempFolder {
 public:
  TempFolder();
  ~TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(const std::string& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

// One of the checkpoints that tiny_models.py wrote during the build.
std::filesystem::path tiny_model(const std::string& name);

}  // namespace ommat::testing
