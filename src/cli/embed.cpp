#include "admission/memory_budget.h"
#include "base/json.h"
#include "cli/cluster.h"
#include "cli/commands.h"

namespace ommat {
namespace {

struct EmbedCommand {
  ModelOptions model;
  JobOptions job;
  ClusterOptions cluster;
};

int run_embed_command(const EmbedCommand& command, const std::stop_token& stop) {
  if (command.job.out.empty()) throw bad_input("--out is required; see 'ommat embed --help'");
  if (command.cluster.ray) run_on_ray("embed", ray_job_arguments(command.job, command.model, command.cluster));
  keep_memory_flat();
  PreparedEmbedJob job(command.model, command.job, stop);
  return run_and_report(job, command.cluster.merge, stop);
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
  add_cluster_options(parser, command.job, command.cluster);
  add_embedder_options(parser, command.model);
  parser.get_option("--threads")->each([&command](const std::string&) { command.cluster.has_threads = true; });
  parser.footer("Example:\n  ommat embed photos/ --out index/");
  return {&parser, [owner](const std::stop_token& stop) { return run_embed_command(*owner, stop); }};
}

}  // namespace ommat
