#pragma once

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "cli/job_options.h"

namespace ommat {

// How a job is spread over several processes: as shards, or on Ray.
struct ClusterOptions {
  bool merge = false;
  std::optional<std::string> ray;
  std::optional<int> workers;
  bool has_threads = false;  // otherwise the cluster's nodes decide, and not this machine
};

// --shard, --merge, --ray and --workers. Call add_job_options() first.
void add_cluster_options(CLI::App& command, JobOptions& job, ClusterOptions& cluster);

// The keyword arguments that all the jobs of ommat.ray take.
Json ray_job_arguments(const JobOptions& job, const ModelOptions& model, const ClusterOptions& cluster);

// Replaces this process with a Python one that calls a function of ommat.ray, since Ray is a Python library.
[[noreturn]] void run_on_ray(const std::string& function, const Json& given);

}  // namespace ommat
