#include <algorithm>

#include "admission/memory_budget.h"
#include "base/ascii.h"
#include "base/json.h"
#include "base/option.h"
#include "cascade/zero_shot.h"
#include "cli/answer_formats.h"
#include "cli/cluster.h"
#include "cli/commands.h"
#include "label/estimate.h"
#include "reports/text.h"
#include "terminal/progress.h"

namespace ommat {
namespace {

struct LabelCommand {
  LabelSpec spec;
  AskOptions ask;
  ClusterOptions cluster;
  bool dry_run = false;
};

[[noreturn]] void label_on_ray(const LabelCommand& command) {
  const LabelSpec& spec = command.spec;
  Json given = ray_job_arguments(spec.job, spec.model, command.cluster);
  const auto add = [&given](const char* name, const auto& value) {
    if (value) given[name] = *value;
  };
  given["prompt"] = stored_prompts(spec.questions.prompts, spec.questions.formats);
  for (const LabelExport format : spec.exports) given["export"] += format == LabelExport::csv ? "csv" : "jsonl";

  const ModelOptions& model = spec.model;
  given["weights"] = model.tuning.weights == WeightBits::four ? "q4" : "q8";
  given["upstream"] = model.upstreams;
  if (!model.upstream_body.empty()) given["upstream_body"] = model.upstream_body;
  add("max_pixels", model.tuning.max_pixels);
  add("kv_memory", model.kv_memory);
  given["no_drafts"] = !model.drafts;

  const AskOptions& ask = command.ask;
  const Request& request = spec.questions.request;
  given["detail"] = detail_name(ask.detail);
  given["temperature"] = request.sampling.temperature;
  given["top_k"] = request.sampling.top_k;
  given["top_p"] = request.sampling.top_p;
  given["min_p"] = request.sampling.min_p;
  // Through text, since a float's nearest double may lie outside the range.
  given["repetition_penalty"] = from_text(fmt::format("{}", request.sampling.repetition_penalty));
  add("seed", ask.seed);
  if (!request.answer_choices.empty()) given["choices"] = request.answer_choices;
  add("system", ask.system);
  add("schema", request.schema);
  if (spec.questions.markdown) given["markdown"] = true;
  add("keep_special_tokens", request.keep_special_tokens);
  add("max_tokens", request.max_tokens);
  add("thinking", request.thinking.enabled);
  add("max_thinking_tokens", request.thinking.max_tokens);
  run_on_ray("label", given);
}

int print_label_estimate(PreparedLabelJob& job, const ModelOptions& model, const std::stop_token& stop) {
  if (!job.plan.out.empty()) job.job().check_output(job.plan.out);
  Backend& backend = job.backend();
  StatusLine status;
  status.show("counting, and trying a few items...");
  const LabelEstimate estimate = estimate_label_job(job.labeller(), backend, job.plan.run.window, stop);
  status.clear();
  std::ranges::for_each(estimate.skipped, print_note);
  if (estimate.unreadable > 0) {
    print_note(fmt::format("{} of a sample of {} would fail", estimate.unreadable, count_of(estimate.sampled, "item")));
  }
  std::ranges::for_each(estimate.savings, print_note);
  const bool is_exact = estimate.sampled == estimate.items && model.upstreams.empty();
  print_result(fmt::format("items:         {}\nprompt tokens: {}{}\n", estimate.items, is_exact ? "" : "about ",
                           estimate.prompt_tokens));
  if (estimate.seconds) {
    print_result(fmt::format("answer tokens: about {}\ntime:          about {} (from {})\n", estimate.answer_tokens,
                             format_seconds(*estimate.seconds), count_of(estimate.timed, "item")));
  }
  return 0;
}

int run_label_command(LabelCommand& command, const std::stop_token& stop) {
  LabelSpec& spec = command.spec;
  if (spec.job.out.empty() && !command.dry_run) throw bad_input("--out is required; see 'ommat label --help'");
  spec.job.source = source_options(spec.job.source, command.ask);
  spec.questions.request = command.ask.make_request();
  spec.questions.seed = command.ask.seed;
  spec.is_spread = command.cluster.ray || spec.job.shard || command.cluster.merge;
  const bool has_prompt = !spec.questions.prompts.empty();
  std::unique_ptr<Cascade> cascade = spec.resolve(stop);
  if (cascade && !cascade->asks_model() && has_prompt) print_note(kUnreadPromptNote);
  if (cascade && command.dry_run) {
    throw bad_input("--dry-run times a model that is asked about every item; to try embeddings, give a small --limit");
  }
  if (command.cluster.ray && !command.dry_run) label_on_ray(command);

  keep_memory_flat();
  PreparedLabelJob job(spec, std::move(cascade), stop);
  if (command.dry_run) return print_label_estimate(job, spec.model, stop);
  return run_and_report(job, command.cluster.merge, stop);
}

void add_label_output_options(CLI::App& parser, LabelCommand& command) {
  const auto add_exports = [&command](const std::vector<std::string>& formats) {
    for (const std::string& given : formats) {
      const std::string format = ascii::lower(given);
      if (format != "csv" && format != "jsonl") throw bad_input("--export is '{}'; give csv or jsonl", given);
      command.spec.exports.insert(format == "csv" ? LabelExport::csv : LabelExport::json_lines);
    }
  };
  parser
      .add_option_function<std::vector<std::string>>("--export", add_exports, "Also write labels.csv or labels.jsonl")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->type_name("csv|jsonl");
  add_cluster_options(parser, command.spec.job, command.cluster);
  parser.add_flag("--dry-run", command.dry_run, "Give the whole job's items, tokens and time, and write nothing")
      ->excludes("--merge");
}

}  // namespace

Command add_label(CLI::App& app) {
  const auto owner = std::make_shared<LabelCommand>();
  LabelCommand& command = *owner;
  LabelSpec& spec = command.spec;
  CLI::App& parser = *app.add_subcommand("label", "Ask about every picture, video, row or frame of a dataset");
  add_argument(parser, "SOURCE", spec.job.source.location,
               "A folder, a video, a table or a LeRobot dataset; a path or URL");
  add_repeated(parser, "--prompt", spec.questions.prompts, "TEXT",
               "The question, with {column} or {task} if you like; repeat it for several");
  add_job_options(parser, spec.job);
  add_selection_options(parser, spec.job.source);
  add_unit(parser, spec.job.source.unit);
  add_label_output_options(parser, command);
  add_cascade_options(parser, spec.cascade);
  add_value(parser, "--expected-column", spec.cascade.label_column, "NAME",
            "The column of labels in a table of --examples")
      ->needs("--examples");
  add_model_options(parser, spec.model);
  add_ask_options(parser, command.ask);
  add_answer_format_options(parser, command.ask, spec.questions.formats);
  parser
      .add_flag(option::kMarkdown.flag, spec.questions.markdown,
                "Convert each page with a document model, and write a .md file for each document; needs no prompt")
      ->excludes("--cascade", "--examples", "--choices", "--schema");
  parser.get_option("--threads")->each([&command](const std::string&) { command.cluster.has_threads = true; });
  parser.footer(
      "Examples:\n  ommat label photos/ --prompt \"Which garment is this?\" --choices dress,pants,shirt --out labels/\n"
      "  ommat label photos/ --choices dress,pants,shirt --cascade --out labels/");
  return {&parser, [owner](const std::stop_token& stop) { return run_label_command(*owner, stop); }};
}

}  // namespace ommat
