#include <unistd.h>

#include <fmt/ranges.h>
#include <CLI/CLI.hpp>
#include <fstream>
#include <set>
#include <sstream>

#include "base/json.h"
#include "base/threads.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/doctor_model.h"
#include "cli/options.h"
#include "kernels/cpu.h"
#include "storage/hub_settings.h"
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
  const std::set<std::string> notable = {"avx2",        "fma",      "f16c",     "avx_vnni", "avx512f",
                                         "avx512_vnni", "amx_int8", "amx_bf16", "asimddp",  "i8mm"};
  // Linux has one name for them on x86, and another on Arm.
  std::istringstream flags(proc_value("/proc/cpuinfo", "flags") + " " + proc_value("/proc/cpuinfo", "Features"));
  std::string found;
  for (std::string flag; flags >> flag;) {
    if (notable.contains(flag)) found += (found.empty() ? "" : " ") + flag;
  }
  return found.empty() ? "none that the kernels use" : found;
}

std::uint64_t available_memory() {
  std::uint64_t kibibytes = 0;
  std::istringstream(proc_value("/proc/meminfo", "MemAvailable")) >> kibibytes;
  return kibibytes * kKiB;
}

std::uint64_t total_memory() { return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)); }

void print_fact(std::string_view name, std::string_view value) { print_result(fmt::format("{:<14}{}\n", name, value)); }

void print_machine(int threads) {
  print_fact("version", OMMAT_VERSION);
  print_fact("cpu", proc_value("/proc/cpuinfo", "model name"));
  print_fact("features", notable_features());
  print_fact("kernels",
             fmt::format("{} (this CPU runs {})", kernels_in_use().name, fmt::join(instruction_sets(), ", ")));
  if (const auto& problem = kernel_support().amx_problem) print_fact("amx", "not used: " + *problem);
  print_fact("threads", std::to_string(threads));
  print_fact("memory", fmt::format("{} available of {}", format_size(available_memory()), format_size(total_memory())));
  print_fact("model cache", hub::cache_folder().string());
}

Json machine_json(int threads) {
  return {{"version", OMMAT_VERSION},
          {"cpu", proc_value("/proc/cpuinfo", "model name")},
          {"kernels", kernels_in_use().name},
          {"usable_kernels", instruction_sets()},
          {"threads", threads},
          {"available_memory_bytes", available_memory()},
          {"total_memory_bytes", total_memory()},
          {"model_cache", hub::cache_folder().string()}};
}

void print_model_check(const std::string& name, const ModelCheck& check) {
  const SettingTrial& asked = check.trials.front();
  print_fact("model", fmt::format("{}, on {} cases with {} tokens", name, check.cases, asked.divergence.tokens));
  constexpr std::string_view kRow = "{:<14}{:>10}{:>16}{:>13}{:>10}{:>12}\n";
  print_result("\n" + fmt::format(kRow, "setting", "mean KL", "same top token", "first token", "tokens/s", "memory"));
  const auto print_row = [&](const SettingTrial& trial, const std::string& kl, const std::string& same) {
    print_result(fmt::format(kRow, trial.name(), kl, same, fmt::format("{:.2f} s", trial.first_token_seconds),
                             trial.tokens_per_second ? fmt::format("{:.1f}", *trial.tokens_per_second) : "",
                             format_size(trial.memory_bytes)));
  };
  print_row(check.reference, "reference", "");
  for (const SettingTrial& trial : check.trials) {
    const Divergence& found = trial.divergence;
    print_row(trial, fmt::format("{:.5f}", found.mean_kl), fmt::format("{} of {}", found.same_top_token, found.tokens));
  }
  const std::optional<std::string> advice = check.advice();
  print_result(fmt::format("\n{} is {} the bound of {} on this machine{}\n", asked.name(), advice ? "past" : "within",
                           kDivergenceBound, advice ? "; use " + *advice : ""));
}

Json setting_json(const SettingTrial& trial) {
  const char* weights = trial.weights == WeightBits::four ? "q4" : "q8";
  return {{"precision", name_of(trial.precision)},
          {"weights", trial.precision == Precision::fast ? Json(weights) : Json()},
          {"mean_kl", trial.divergence.mean_kl},
          {"same_top_token", trial.divergence.same_top_token},
          {"first_token_seconds", trial.first_token_seconds},
          {"tokens_per_second", trial.tokens_per_second ? Json(*trial.tokens_per_second) : Json()},
          {"memory_bytes", trial.memory_bytes}};
}

Json model_check_json(const std::string& name, const ModelCheck& check) {
  const Divergence& found = check.trials.front().divergence;
  const std::optional<std::string> advice = check.advice();
  Json settings = Json::array({setting_json(check.reference)});
  for (const SettingTrial& trial : check.trials) settings.push_back(setting_json(trial));
  return {{"model", name},
          {"cases", check.cases},
          {"tokens", found.tokens},
          {"mean_kl", found.mean_kl},
          {"bound", kDivergenceBound},
          {"within_bound", found.is_within_bound()},
          {"use_instead", advice ? Json(*advice) : Json()},
          {"settings", std::move(settings)}};
}

struct DoctorOptions {
  ModelOptions model;
  bool json = false;
};

int doctor(const DoctorOptions& options, const std::stop_token& stop) {
  const ModelOptions& model = options.model;
  Json report = machine_json(model.threads);
  if (!options.json) print_machine(model.threads);
  bool is_sound = true;
  if (model.name) {
    const ModelCheck check = check_model(model, available_memory(), stop);
    is_sound = !check.advice();
    report.update(model_check_json(*model.name, check));
    if (!options.json) print_model_check(*model.name, check);
  }
  if (options.json) print_result(to_text(report, 2) + "\n");
  return is_sound ? 0 : 1;
}

}  // namespace

Command add_doctor(CLI::App& app) {
  const auto options = std::make_shared<DoctorOptions>();
  CLI::App* command =
      app.add_subcommand("doctor", "Show the CPU, kernels, threads and cache in use, and check a model on them");
  command->footer("Examples:\n  ommat doctor\n  ommat doctor --model HuggingFaceTB/SmolVLM-256M-Instruct");
  CLI::Option* model = add_value(*command, "--model", options->model.name, "NAME_OR_FOLDER",
                                 "Compare fast with f32 for this model, and exit with 1 if they differ too much");
  add_choice(*command, "--weights", options->model.tuning.weights,
             {{"q8", WeightBits::eight}, {"q4", WeightBits::four}}, "The text model's weights in fast (default: q8)")
      ->needs(model);
  add_number(*command, "--threads", options->model.threads, 1, kMaxThreads,
             "Compute threads (default: one for each core)")
      ->needs(model);
  command->add_flag("--json", options->json, "Print the report as JSON");
  return {command, [options](const std::stop_token& stop) { return doctor(*options, stop); }};
}

}  // namespace ommat
