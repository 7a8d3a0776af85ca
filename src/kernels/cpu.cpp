#include "kernels/cpu.h"

#include <hwy/targets.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <set>

#include "base/error.h"
#include "kernels/compute.h"

namespace ommat {
namespace {

std::string name_of(std::int64_t target) {
  if (target == HWY_AVX3_DL) return "avx512-vnni";
  if (target == HWY_AVX3) return "avx512";
  return target == HWY_AVX2 ? "avx2" : "portable";
}

const std::vector<std::int64_t>& all_targets() {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

// Highway's own queries reset its choice as a side effect, so the choice is remembered here.
std::int64_t& target_in_use() {
  static std::int64_t target = all_targets().front();
  return target;
}

// Two threads of one core share its multipliers, and gain nothing here.
int physical_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return static_cast<int>(std::thread::hardware_concurrency());
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

int cores_in_quota() {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<int>(std::min<double>(std::ceil(quota / period), kMaxThreads))
                                 : kMaxThreads;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const std::int64_t target : all_targets()) names.push_back(name_of(target));
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::string instruction_set_in_use() { return name_of(target_in_use()); }

void use_instruction_set(std::string_view name) {
  const auto found = std::ranges::find(all_targets(), name, name_of);
  if (found == all_targets().end()) {
    std::string known;
    for (const std::string& other : instruction_sets()) known += (known.empty() ? "" : ", ") + other;
    throw bad_input("this CPU has no kernels named '{}'; choose among {}", name, known);
  }
  target_in_use() = *found;
  hwy::GetChosenTarget().Update(*found);
}

void use_instruction_set_of_environment() {
  [[maybe_unused]] static const bool is_chosen = [] {
    if (const char* name = std::getenv("OMMAT_KERNELS"); name != nullptr && *name != 0) use_instruction_set(name);
    return true;
  }();
}

bool has_byte_dot_product() { return target_in_use() == HWY_AVX3_DL; }

int default_threads() { return std::max(1, std::min(physical_cores(), cores_in_quota())); }

}  // namespace ommat
