#include <unistd.h>

#include <fmt/ranges.h>
#include <CLI/CLI.hpp>
#include <fstream>
#include <set>
#include <sstream>

#include "base/threads.h"
#include "base/units.h"
#include "cli/commands.h"
#include "hub/hub.h"
#include "kernels/cpu.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

// The value of the first "key : value" line of a file in /proc.
std::string proc_value(const char* file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t start = line.find_first_not_of(" \t", line.find(':') + 1);
    if (line.starts_with(key) && start != std::string::npos) return line.substr(start);
  }
  return "unknown";
}

std::string notable_features() {
  const std::set<std::string> notable = {"avx2",    "fma",         "f16c",     "avx_vnni",
                                         "avx512f", "avx512_vnni", "amx_int8", "amx_bf16"};
  std::istringstream flags(proc_value("/proc/cpuinfo", "flags"));
  std::string found;
  for (std::string flag; flags >> flag;) {
    if (notable.contains(flag)) found += (found.empty() ? "" : " ") + flag;
  }
  return found.empty() ? "none that the kernels use" : found;
}

std::string memory() {
  std::uint64_t available = 0;
  std::istringstream(proc_value("/proc/meminfo", "MemAvailable")) >> available;
  const auto total = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return fmt::format("{} available of {}", format_size(available * kKiB), format_size(total));
}

int doctor(const std::stop_token&) {
  const auto line = [](std::string_view name, std::string_view value) {
    print_result(fmt::format("{:<14}{}\n", name, value));
  };
  line("version", OMMAT_VERSION);
  line("cpu", proc_value("/proc/cpuinfo", "model name"));
  line("features", notable_features());
  line("kernels", fmt::format("{} (this CPU runs {})", kernels_in_use().name, fmt::join(instruction_sets(), ", ")));
  if (const auto& problem = kernel_support().amx_problem) line("amx", "not used: " + *problem);
  line("threads", std::to_string(default_threads()));
  line("memory", memory());
  line("model cache", hub_cache_folder().string());
  return 0;
}

}  // namespace

Command add_doctor(CLI::App& app) {
  return {app.add_subcommand("doctor", "Show the CPU, kernels, threads and cache in use")
              ->footer("Example:\n  ommat doctor"),
          doctor};
}

}  // namespace ommat
