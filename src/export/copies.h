#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "export/options.h"
#include "label/stored_job.h"
#include "similar/duplicates.h"

namespace ommat {

// The groups of copies among the first `items` of a job's source. The embeddings that this takes are made in the job's
// folder or brought up to date there, so that an interrupted export resumes them.
std::vector<DuplicateGroup> find_copies(const StoredLabelJob& job, std::int64_t items, const ExportOptions& options,
                                        std::vector<std::string>& notes, const std::stop_token& stop);

}  // namespace ommat
