#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cascade/cascade.h"
#include "cli/cluster.h"
#include "cli/job_options.h"
#include "label/job.h"

namespace ommat {

struct LabelCommand {
  ModelOptions model;
  AskOptions ask;
  JobOptions job;
  CascadeOptions cascade;
  std::vector<std::string> prompts;
  std::vector<AnswerFormat> formats;
  std::set<LabelExport> exports;
  ClusterOptions cluster;
  bool dry_run = false;
  bool markdown = false;
};

[[noreturn]] void label_on_ray(const LabelCommand& command);

}  // namespace ommat
