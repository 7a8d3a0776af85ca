#pragma once

#include <cstdint>
#include <string>

#include "journal/job.h"

// The closing words that all kinds of job share.
namespace ommat {

std::string failed_items_warning(std::int64_t failed, const std::string& first_error);

// One line: where `table` is, or what is kept after a halt. `done` is what became of an item, such as "labelled".
std::string job_summary(const JobOutcome& outcome, const char* done, const std::string& out, const char* table);

}  // namespace ommat
