#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/job_options.h"
#include "label/job.h"

namespace ommat {

inline constexpr int kMaxRayWorkers = 10'000;

struct LabelCommand {
  ModelOptions model;
  bool has_threads = false;
  AskOptions ask;
  JobOptions job;
  std::vector<std::string> prompts;
  std::set<LabelExport> exports;
  std::optional<Shard> shard;
  std::optional<std::string> ray;
  std::optional<int> workers;
  bool merge = false;
  bool dry_run = false;
};

// Replaces this process with a Python one that drives the job, since Ray is a Python library.
[[noreturn]] void label_on_ray(const LabelCommand& command);

}  // namespace ommat
