#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "label/labeller.h"

namespace ommat {

// A failed item has an error and no labels.
using LabelVisitor =
    std::function<void(const JobItem&, const std::vector<Label>&, const std::optional<std::string>& error)>;

// Visits the rows of labels.parquet in order. `visit` may call the journal.
void for_each_final_label(const Journal& journal, const LabelVisitor& visit);

}  // namespace ommat
