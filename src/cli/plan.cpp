#include "cli/plan.h"

#include <algorithm>
#include <filesystem>

#include "admission/manifest.h"
#include "base/ascii.h"
#include "base/file.h"
#include "cli/exit_code.h"
#include "cli/options.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

struct PlanMemoryOptions {
  std::vector<std::string> files;
  std::optional<std::string> manifests;
  MemoryPolicy policy;
  std::uint64_t budget = 0;
  std::uint64_t overhead = 0;
};

// A file's name may identify a patient, so errors name the file only as `label`.
template <typename Open>
auto open_redacted(const std::string& path, std::string_view label, const Open& open) {
  try {
    return open(std::filesystem::path(path));
  } catch (const Error& error) {
    if (error.fault() == Fault::cancelled) throw;
    const std::string_view message = error.what();
    const std::string_view cause =
        message.starts_with(path + ": ") ? message.substr(path.size() + 2) : "cannot be opened; check the path";
    throw Error(error.fault(), fmt::format("{}: {}", label, cause));
  }
}

std::vector<AssetManifest> gather_manifests(const PlanMemoryOptions& options, const std::stop_token& stop) {
  if (options.manifests) {
    const auto read = [&](const std::filesystem::path& path) { return read_file(path, kMaxManifestsBytes, stop); };
    return parse_manifests(as_text(open_redacted(*options.manifests, "--manifests", read)));
  }
  if (options.files.empty()) throw bad_input("there is nothing to plan; give media files, or --manifests");
  if (options.files.size() > kMaxPlannedAssets) {
    throw bad_input("there are more files than the limit of {}; plan them in parts", kMaxPlannedAssets);
  }
  std::vector<AssetManifest> manifests;
  manifests.reserve(options.files.size());
  for (const std::string& path : options.files) {
    if (stop.stop_requested()) throw cancelled();
    const MappedFile file = open_redacted(path, fmt::format("asset {}", manifests.size()),
                                          [](const std::filesystem::path& name) { return MappedFile(name); });
    manifests.push_back(manifest_of_file(file.bytes(), manifests.size()));
  }
  return manifests;
}

std::string flag_of_factor(std::string_view name) { return "--" + ascii::replace_all(name, "_", "-"); }

std::string rejection_advice(const AssetEstimate& asset, const MemoryPlan& plan) {
  if (asset.reason == PlanReason::estimate_saturated) return "its size is too large to count; check its manifest";
  if (asset.reason == PlanReason::budget_exceeded) {
    return fmt::format("with the overhead it needs {} bytes; raise --budget, or make it smaller",
                       asset.bytes.value_or(0) + plan.overhead_bytes);
  }
  if (!asset.modality)
    return "video and DICOM JSON cannot be estimated; plan the frames that you will take, as pictures";
  if (asset.modality == Modality::pdf)
    return "a PDF cannot be estimated; plan its pages as pictures, which are drawn at about 1448x2048";
  if (std::ranges::count(kMemoryFactors, asset.field_name, &MemoryFactor::name) > 0) {
    return fmt::format("no factor is guessed; give {}", flag_of_factor(asset.field_name));
  }
  return fmt::format("its manifest has no {}; add it", asset.field_name);
}

int print_memory_plan(const PlanMemoryOptions& options, const std::stop_token& stop) {
  const MemoryPlan plan =
      plan_memory(gather_manifests(options, stop), options.policy, options.budget, options.overhead);
  print_result(plan_json(plan) + "\n");
  for (std::size_t position = 0; position < plan.assets.size(); ++position) {
    const AssetEstimate& asset = plan.assets[position];
    if (!asset.reason) continue;
    print_note(fmt::format("asset {}: {}: {}", position, reason_code(*asset.reason), rejection_advice(asset, plan)));
    return kExitFailed;
  }
  return 0;
}

Command add_plan_memory(CLI::App& plan) {
  const auto owner = std::make_shared<PlanMemoryOptions>();
  PlanMemoryOptions& options = *owner;
  CLI::App& command = *plan.add_subcommand("memory", "Say, as JSON, whether files fit a memory budget once decoded");
  CLI::Option* files = add_value(command, "FILE", options.files, "",
                                 "Pictures, DICOM, audio, video or PDF; only their headers are read");
  add_value(command, "--manifests", options.manifests, "FILE",
            "A JSON array of OpenMed asset manifests, in place of files")
      ->excludes(files);
  add_size(command, "--budget", options.budget, "The most that one batch may take")->required();
  add_size(command, "--overhead", options.overhead, "What each batch takes besides its assets")->required();
  for (const MemoryFactor& factor : kMemoryFactors) {
    const std::string_view subject = factor.name.substr(0, factor.name.find('_'));
    add_number(command, flag_of_factor(factor.name), options.policy.*factor.value, std::int64_t{1}, factor.most,
               fmt::format("Once decoded; needed if there is any {} asset", subject));
  }
  command.footer("Example:\n  ommat plan memory *.jpg --budget 512MiB --overhead 16MiB --image-bytes-per-pixel 3");
  return {&command, [owner](const std::stop_token& stop) { return print_memory_plan(*owner, stop); }};
}

}  // namespace

Command add_plan(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("plan", "Work out the memory that files need, or the machines for a load");
  command.require_subcommand(0, 1);
  const std::vector<Command> subjects = {add_plan_memory(command), add_plan_capacity(command)};
  return {&command, [subjects](const std::stop_token& stop) {
            for (const Command& subject : subjects) {
              if (subject.parser->parsed()) return subject.run(stop);
            }
            throw bad_input("say what to plan: 'ommat plan memory' or 'ommat plan capacity'");
          }};
}

}  // namespace ommat
