#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/option.h"

namespace ommat {

inline constexpr Option kAuditOption{"--audit"};
inline constexpr Option kUndoOption{"--undo"};

inline constexpr std::size_t kMaxNextItems = 1'000'000;

struct ReviewOptions {
  std::filesystem::path folder;
  std::function<void(const std::string&)> on_note;  // on any thread
};

}  // namespace ommat
