#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <memory>
#include <random>

#include "base/descriptor.h"
#include "base/variables.h"

namespace ommat {

// An empty file in TMPDIR, which is gone once it is closed.
inline std::unique_ptr<Descriptor> open_nameless_file() {
  const std::filesystem::path folder = first_variable({"TMPDIR"}).value_or("/tmp");
  std::random_device random;
  const std::filesystem::path path = folder / fmt::format(".ommat-{:08x}{:08x}.tmp", random(), random());
  auto file = std::make_unique<Descriptor>(path, O_RDWR | O_CREAT | O_EXCL);
  unlink(path.c_str());
  return file;
}

}  // namespace ommat
