#pragma once

#include <string>
#include <vector>

#include "embeddings/job.h"

// What users are told at the end of an embedding job, on the command line or in Python.
namespace ommat {

std::vector<std::string> embed_warnings(const EmbeddingJob& job, const JobOutcome& outcome);

// One line: where the embeddings are, or what is kept after a halt.
std::string embed_summary(const JobOutcome& outcome, const std::string& out);

}  // namespace ommat
