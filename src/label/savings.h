#pragma once

#include <cstdint>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "label/labeller.h"

namespace ommat {

inline constexpr std::size_t kSavingsSample = 3;

// What a cascade or a lower detail would save a job that has many items left to choose answers for. `sample` is a few
// of those items.
std::vector<std::string> savings_notes(const Labeller& labeller, std::int64_t items, std::span<const JobItem> sample,
                                       Backend& backend, const std::stop_token& stop);

}  // namespace ommat
