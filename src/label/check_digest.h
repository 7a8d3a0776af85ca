#pragma once

#include <cstddef>
#include <stop_token>
#include <string>

#include "journal/checks.h"
#include "label/labeller.h"

// A file that is touched or copied gets a new content version, and its item is asked about again. A person's check must
// outlive that, but must not pass to another picture that took the file's name.
namespace ommat {

// Of the question and the item's media as they are now. Empty if those are remote or cannot be read.
std::string check_digest(const Labeller& labeller, const JobItem& item, std::size_t prompt,
                         const std::stop_token& stop);

// Whether the check is about this item as it is now, with an answer that the job allows.
bool still_holds(const Labeller& labeller, const JobItem& item, const Check& check);

}  // namespace ommat
