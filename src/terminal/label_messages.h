#pragma once

#include <string>
#include <vector>

#include "label/job.h"

// What users are told at the end of a labelling job, on the command line or in Python.
namespace ommat {

std::vector<std::string> label_warnings(const LabellingJob& job);

// One line: where the labels are, or what is kept after a halt.
std::string label_summary(const LabellingJob& job, const JobOutcome& outcome, const std::string& out);

}  // namespace ommat
