#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/threads.h"

namespace ommat {

struct DuplicateOptions {
  std::optional<std::filesystem::path> against;  // another folder of embeddings, in which to look for the copies
  std::optional<double> threshold;               // the least cosine of a copy
  bool vectors_only = false;                     // reads no picture
  int threads = default_threads();
  std::function<void(const std::string&)> on_note;
  std::function<void(std::string_view stage, std::size_t done, std::size_t total)> on_progress;  // one call at a time
};

struct Duplicate {
  std::string id;
  std::int64_t position = 0;  // in its job's journal
};

// The first is the one to keep, and each of the others is a copy of it. With `against`, the first is that folder's.
using DuplicateGroup = std::vector<Duplicate>;

// Takes candidates from a folder's finished embeddings, and confirms them on the source's pixels. It opens the
// embeddings' journal, so the caller must not hold it. Groups are in the source's order.
std::vector<DuplicateGroup> find_duplicates(const std::filesystem::path& folder, const DuplicateOptions& options,
                                            const std::stop_token& stop);

}  // namespace ommat
