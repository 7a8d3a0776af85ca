#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "embeddings/job.h"
#include "label/job.h"

namespace ommat {

// What users are told at the end of a job.
struct JobMessages {
  std::string summary;  // where the results are, or what is kept after a halt
  std::vector<std::string> warnings;
  std::vector<std::string> notices;
  std::vector<std::string> cascade;  // its figures
  std::vector<std::string> spans;
};

JobMessages embed_messages(const EmbeddingJob& job, const JobOutcome& outcome, const std::filesystem::path& out);
JobMessages label_messages(const LabellingJob& job, const JobOutcome& outcome, const std::filesystem::path& out);

}  // namespace ommat
