#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "label/labeller.h"

namespace ommat {

// A failed item has an error and no labels.
using LabelVisitor =
    std::function<void(const JobItem&, const std::vector<Label>&, const std::optional<std::string>& error)>;

// Visits the rows of labels.parquet in order. An answer is a person's, or else what was learned from the checks, or
// else the job's own. `visit` may call the journal. Returns how many checks no longer hold.
std::size_t for_each_final_label(const Labeller& labeller, const Journal& journal, const LabelVisitor& visit);

// For that many.
std::string note_on_outdated_checks(std::size_t count);

}  // namespace ommat
