#include "export/export.h"

#include <functional>

#include "admission/memory_budget.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/options.h"
#include "terminal/progress.h"

namespace ommat {
namespace {

struct ExportCommand {
  ExportOptions options;
  bool json = false;
};

std::string export_json(const ExportOutcome& outcome, const std::string& to) {
  Json left_out = Json::object();
  for (const auto& [reason, omitted] : outcome.left_out) left_out[name_of(reason)] = omitted.count;
  return to_text({{"path", to}, {"unit", outcome.unit}, {"exported", outcome.exported}, {"left_out", left_out}});
}

int run_export_command(ExportCommand command, const std::stop_token& stop) {
  StageBar bar;
  command.options.on_progress = std::bind_front(&StageBar::update, &bar);
  if (command.options.drops_duplicates) keep_memory_flat();
  const ExportOutcome outcome = run_export(command.options, stop);
  bar.clear();
  for (const std::string& note : outcome.notes) print_note(note);
  for (const std::string& line : outcome.omissions()) print_note(line);
  const std::string to = command.options.to.string();
  print_result((command.json ? export_json(outcome, to) : outcome.summary(to)) + "\n");
  return outcome.has_losses() ? kExitFailed : 0;
}

}  // namespace

Command add_export(CLI::App& app) {
  const auto owner = std::make_shared<ExportCommand>();
  ExportOptions& options = owner->options;
  CLI::App& command = *app.add_subcommand("export", "Turn a job's answers into a dataset that trainers read");
  add_argument(command, "SOURCE", options.source, "The folder of a label job, or a LeRobot dataset");
  add_value(command, "--to", options.to, "OUT", "The folder to make")->required();
  add_choice(
      command, "--format", options.format,
      {{"folders", ExportFormat::folders}, {"parquet", ExportFormat::parquet}, {"lerobot", ExportFormat::lerobot}},
      "Class folders, a Hugging Face image dataset, or a LeRobot v3.0 dataset")
      ->required();
  add_repeated(command, "--only", options.only, "ANSWER", "Take only items with this answer; repeat it for several");
  add_number(command, "--min-probability", options.min_probability, 0.0, 1.0, "Take only answers at least this likely");
  command.add_flag("--drop-duplicates", options.drops_duplicates, "Take one of each group of copies and near copies");
  add_value(command, "--embedder", options.embedder.name, "NAME_OR_FOLDER", "Find those with this model");
  add_number(command, "--threads", options.embedder.threads, 1, kMaxThreads,
             "Threads to find them on (default: one a core)");
  add_selection_options(command, options.selection);
  command.add_flag("--json", owner->json, "Print the counts as JSON");
  command.footer(
      "Examples:\n  ommat export labels/ --to train/ --format folders --min-probability 0.9\n"
      "  ommat export ~/datasets/pick-and-place --to first-ten/ --format lerobot --episodes 0-9");
  return {&command, [owner](const std::stop_token& stop) { return run_export_command(*owner, stop); }};
}

}  // namespace ommat
