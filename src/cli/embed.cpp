#include <algorithm>
#include <csignal>

#include "backends/open_embedder.h"
#include "base/json.h"
#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/exit_code.h"
#include "embeddings/job.h"
#include "terminal/embed_messages.h"
#include "terminal/job_progress.h"

namespace ommat {
namespace {

struct EmbedCommand {
  ModelOptions model;
  JobOptions job;
  ClusterOptions cluster;
};

int report_embed_outcome(const EmbeddingJob& job, const JobOutcome& outcome, const std::string& out) {
  std::ranges::for_each(job.notices(), print_note);
  for (const std::string& warning : embed_warnings(job, outcome)) print_note("warning: " + warning);
  if (outcome.halt) {
    print_note(outcome.halt->what());
    print_note(embed_summary(outcome, out));
    return exit_code(outcome.halt->fault());
  }
  print_result(embed_summary(outcome, out) + "\n");
  return outcome.counts.failed > 0 ? kExitFailed : 0;
}

int run_embed_command(const EmbedCommand& command, const std::stop_token& stop) {
  if (command.job.out.empty()) throw bad_input("--out is required; see 'ommat embed --help'");
  if (command.cluster.ray) {
    run_on_ray("embed", ray_job_arguments(command.job, command.job.source.frames, command.model, command.cluster));
  }
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file sizes is then a failed write, like a full disk

  const std::unique_ptr<Source> source = open_source(command.job.source, stop);
  for (const std::string& note : source->notes()) print_note(note);

  JobBar bar;
  JobEmbedder embedder(
      command.model, [&stop](const ModelOptions& model) { return open_embedding_model(model, stop); }, stop);
  const EmbedOptions options = embedder.job_options(command.job.out, command.job.in_flight);
  JobPlan plan{.out = command.job.out,
               .retry_failed = command.job.retry_failed,
               .shard = command.cluster.shard,
               .run = options.plan.run,
               .on_note = print_note};
  plan.run.on_progress = [&bar](const JobProgress& progress) { bar.update(progress); };
  EmbeddingJob job(*source, options);
  const JobOutcome outcome = (command.cluster.merge ? merge_shards : start_or_resume)(job, plan, stop);
  bar.clear();
  return report_embed_outcome(job, outcome, command.job.out.string());
}

}  // namespace

Command add_embed(CLI::App& app) {
  const auto owner = std::make_shared<EmbedCommand>();
  EmbedCommand& command = *owner;
  CLI::App& parser = *app.add_subcommand("embed", "Turn every picture, video, row or frame of a dataset into a vector");
  add_argument(parser, "SOURCE", command.job.source.location, "Whatever label takes; a path or URL");
  add_job_options(parser, command.job);
  parser.remove_option(parser.get_option(option::kStallTimeout.flag));  // an embedder is local, and cannot go silent
  parser.get_option("--in-flight")->description("Items being worked on at once (default: two of the model's batches)");
  add_selection_options(parser, command.job.source);
  add_unit(parser, command.job.source.unit);
  add_video_options(parser, command.job.source.frames);
  add_cluster_options(parser, command.cluster);
  add_embedder_options(parser, command.model);
  parser.get_option("--threads")->each([&command](const std::string&) { command.cluster.has_threads = true; });
  parser.footer("Example:\n  ommat embed photos/ --out index/");
  return {&parser, [owner](const std::stop_token& stop) { return run_embed_command(*owner, stop); }};
}

}  // namespace ommat
