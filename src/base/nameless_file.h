#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <memory>

#include "base/descriptor.h"
#include "base/file.h"
#include "base/variables.h"

namespace ommat {

// An empty file in TMPDIR, which is gone once it is closed.
inline std::unique_ptr<Descriptor> open_nameless_file() {
  const std::filesystem::path folder = first_variable({"TMPDIR"}).value_or("/tmp");
  const std::filesystem::path path = folder / random_temporary_name();
  auto file = std::make_unique<Descriptor>(path, O_RDWR | O_CREAT | O_EXCL);
  unlink(path.c_str());
  return file;
}

}  // namespace ommat
