#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "backends/open_backend.h"
#include "engine/divergence.h"

namespace ommat {

// How one setting did on the built-in cases.
struct SettingTrial {
  Precision precision = Precision::fast;
  WeightBits weights = WeightBits::eight;
  Divergence divergence;
  double first_token_seconds = 0;           // this and the next are of the first case, alone
  std::optional<double> tokens_per_second;  // none if its answer had a single token
  std::uint64_t memory_bytes = 0;

  [[nodiscard]] std::string name() const;
};

struct ModelCheck {
  std::size_t cases = 0;
  SettingTrial reference;
  // The setting that was asked about, and then safer ones until one is within the bound.
  std::vector<SettingTrial> trials;

  // What to use instead, if the first setting is past the bound.
  [[nodiscard]] std::optional<std::string> advice() const;
};

// Loads one setting at a time. The reference is `f32`, or `safe` if that might not fit in `available_bytes`.
ModelCheck check_model(ModelOptions model, std::uint64_t available_bytes, const std::stop_token& stop);

}  // namespace ommat
