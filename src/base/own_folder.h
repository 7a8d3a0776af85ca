#pragma once

#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <system_error>

namespace ommat {

// The folder of the program or shared library that holds this code. Empty if the system does not tell.
inline std::filesystem::path own_folder() {
  Dl_info info{};
  void* module = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &info, &module, RTLD_DL_LINKMAP);
  const char* library = module == nullptr ? "" : static_cast<const link_map*>(module)->l_name;
  std::error_code unknown;
  return (*library != '\0' ? library : std::filesystem::read_symlink("/proc/self/exe", unknown)).parent_path();
}

}  // namespace ommat
