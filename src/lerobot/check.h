#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "lerobot/finding.h"
#include "lerobot/selection.h"

namespace ommat {

class Store;

inline constexpr std::size_t kMaxCheckMessages = 20;  // of one group

struct CheckOptions {
  Selection selection;
  bool decodes = true;
  int threads = 1;
  std::stop_token stop;
  std::function<void(std::size_t done, std::size_t episodes)> on_progress;  // never called by two threads at once
};

// The findings of one kind for one camera, or for none.
struct FindingGroup {
  Flaw flaw;
  std::string camera;
  std::int64_t count = 0;
  std::vector<std::int64_t> episodes;  // rising
  std::vector<std::string> messages;   // the first distinct ones
  bool has_more = false;               // whether messages were left out
};

struct CheckReport {
  std::string version;
  std::int64_t episodes = 0;
  std::int64_t frames = 0;
  std::vector<std::string> cameras;
  std::vector<FindingGroup> errors;
  std::vector<FindingGroup> oddities;
};

// Takes every step that reading would, and goes on past the damage. It throws only if the store holds no dataset,
// the selection is wrong, or the store fails.
CheckReport check_dataset(const std::shared_ptr<const Store>& store, const CheckOptions& options);

}  // namespace ommat
