#include "cli/label.h"

#include <algorithm>
#include <csignal>

#include "backends/document_model.h"
#include "base/ascii.h"
#include "base/option.h"
#include "cascade/jobs.h"
#include "cascade/zero_shot.h"
#include "cli/answer_formats.h"
#include "cli/cascade_options.h"
#include "cli/commands.h"
#include "cli/exit_code.h"
#include "label/estimate.h"
#include "markdown/page_request.h"
#include "reports/text.h"
#include "terminal/job_progress.h"
#include "terminal/label_messages.h"

namespace ommat {
namespace {

int print_label_estimate(const Labeller& labeller, const LabelCommand& command, const std::stop_token& stop) {
  if (!command.job.out.empty()) labeller.source().check_output(command.job.out);
  const std::unique_ptr<Backend> backend = command.job.open(command.model, stop);
  StatusLine status;
  status.show("counting, and trying a few items...");
  const LabelEstimate estimate = estimate_label_job(labeller, *backend, command.job.window(command.model), stop);
  status.clear();
  note_skipped(estimate.skipped);
  if (estimate.unreadable > 0) {
    print_note(fmt::format("{} of a sample of {} would fail", estimate.unreadable, count_of(estimate.sampled, "item")));
  }
  std::ranges::for_each(estimate.savings, print_note);
  const bool is_exact = estimate.sampled == estimate.items && command.model.upstreams.empty();
  print_result(fmt::format("items:         {}\nprompt tokens: {}{}\n", estimate.items, is_exact ? "" : "about ",
                           estimate.prompt_tokens));
  if (estimate.seconds) {
    print_result(fmt::format("answer tokens: about {}\ntime:          about {} (from {})\n", estimate.answer_tokens,
                             format_seconds(*estimate.seconds), count_of(estimate.timed, "item")));
  }
  return 0;
}

int report_label_outcome(const LabellingJob& job, const JobOutcome& outcome, const std::string& out) {
  const std::optional<LabelTally>& tally = job.tally();
  if (tally) std::ranges::for_each(tally->notices, print_note);
  if (tally && tally->cascade) std::ranges::for_each(tally->cascade->lines(), print_note);
  for (const std::string& warning : label_warnings(job)) print_note("warning: " + warning);
  if (outcome.halt) {
    print_note(outcome.halt->what());
    print_note(label_summary(job, outcome, out));
    return exit_code(outcome.halt->fault());
  }
  if (tally) std::ranges::for_each(tally->spans, print_note);
  print_result(label_summary(job, outcome, out) + "\n");
  return outcome.counts.failed > 0 ? kExitFailed : 0;
}

int run_label_command(LabelCommand& command, const std::stop_token& stop) {
  if (command.markdown) {
    default_to_document_model(command.model);
    if (command.prompts.empty()) command.prompts = {kPagePrompt};
  }
  if (command.job.out.empty() && !command.dry_run) throw bad_input("--out is required; see 'ommat label --help'");
  Request request = command.ask.make_request();
  const std::unique_ptr<Cascade> cascade = open_cascade(command.cascade, command.model, command.ask, request, stop);
  std::vector<std::string> prompts = job_prompts(command.prompts, cascade.get(), request);
  if (cascade && !cascade->asks_model() && !command.prompts.empty()) print_note(kUnreadPromptNote);
  if (cascade && (command.cluster.ray || command.cluster.shard || command.cluster.merge)) throw cannot_be_spread();
  if (cascade && command.dry_run) {
    throw bad_input("--dry-run times a model that is asked about every item; to try embeddings, give a small --limit");
  }
  if (command.cluster.ray && !command.dry_run) label_on_ray(command);
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file sizes is then a failed write, like a full disk

  const Labeller labeller({.source = command.job.source_options(command.ask),
                           .prompts = std::move(prompts),
                           .request = std::move(request),
                           .seed = command.ask.seed,
                           .formats = command.formats,
                           .markdown = command.markdown},
                          stop);
  for (const std::string& note : labeller.source().notes()) print_note(note);
  if (command.dry_run) return print_label_estimate(labeller, command, stop);

  JobBar bar;
  JobModel model = command.job.job_model(command.model, stop);
  JobPlan plan{.out = command.job.out,
               .retry_failed = command.job.retry_failed,
               .shard = command.cluster.shard,
               .run = command.job.run_options(command.model),
               .on_note = print_note};
  plan.run.on_progress = [&bar](const JobProgress& progress) { bar.update(progress); };
  const std::unique_ptr<LabellingJob> job = make_label_job(labeller, model, command.exports, cascade.get());
  const JobOutcome outcome = (command.cluster.merge ? merge_shards : start_or_resume)(*job, plan, stop);
  bar.clear();
  return report_label_outcome(*job, outcome, command.job.out.string());
}

void add_label_output_options(CLI::App& parser, LabelCommand& command) {
  const auto add_exports = [&command](const std::vector<std::string>& formats) {
    for (const std::string& given : formats) {
      const std::string format = ascii::lower(given);
      if (format != "csv" && format != "jsonl") throw bad_input("--export is '{}'; give csv or jsonl", given);
      command.exports.insert(format == "csv" ? LabelExport::csv : LabelExport::json_lines);
    }
  };
  parser
      .add_option_function<std::vector<std::string>>("--export", add_exports, "Also write labels.csv or labels.jsonl")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->type_name("csv|jsonl");
  add_cluster_options(parser, command.cluster);
  parser.add_flag("--dry-run", command.dry_run, "Give the whole job's items, tokens and time, and write nothing")
      ->excludes("--merge");
}

}  // namespace

Command add_label(CLI::App& app) {
  const auto owner = std::make_shared<LabelCommand>();
  LabelCommand& command = *owner;
  CLI::App& parser = *app.add_subcommand("label", "Ask about every picture, video, row or frame of a dataset");
  parser
      .add_option("SOURCE", command.job.source.location,
                  "A folder, a video, a table or a LeRobot dataset; a path or URL")
      ->required()
      ->type_name("");
  add_repeated(parser, "--prompt", command.prompts, "TEXT",
               "The question, with {column} or {task} if you like; repeat it for several");
  add_job_options(parser, command.job);
  add_selection_options(parser, command.job.source);
  add_unit(parser, command.job.source.unit);
  add_label_output_options(parser, command);
  add_cascade_options(parser, command.cascade);
  parser.add_option("--expected-column", command.cascade.label_column, "The column of labels in a table of --examples")
      ->type_name("NAME")
      ->needs("--examples");
  add_model_options(parser, command.model);
  add_ask_options(parser, command.ask);
  add_answer_format_options(parser, command.ask, command.formats);
  parser
      .add_flag(option::kMarkdown.flag, command.markdown,
                "Convert each page with a document model, and write a .md file for each document; needs no prompt")
      ->excludes("--cascade", "--examples", "--choices", "--schema");
  parser.get_option("--threads")->each([&command](const std::string&) { command.cluster.has_threads = true; });
  parser.footer(
      "Examples:\n  ommat label photos/ --prompt \"Which garment is this?\" --choices dress,pants,shirt --out labels/\n"
      "  ommat label photos/ --choices dress,pants,shirt --cascade --out labels/");
  return {&parser, [owner](const std::stop_token& stop) { return run_label_command(*owner, stop); }};
}

}  // namespace ommat
