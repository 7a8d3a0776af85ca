#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "backends/open_embedder.h"
#include "base/option.h"

namespace ommat {

inline constexpr Option kAuditOption{"--audit"};
inline constexpr Option kEmbedOption{"--embed"};
inline constexpr Option kUndoOption{"--undo"};

inline constexpr std::size_t kMaxNextItems = 1'000'000;

struct ReviewOptions {
  std::filesystem::path folder;
  std::optional<std::string> expected_column;       // of the source's table, with the labels that it has already
  ModelOptions embedder;                            // without a name: that of the folder's embeddings, or the default
  std::function<void(const std::string&)> on_note;  // on any thread
};

}  // namespace ommat
