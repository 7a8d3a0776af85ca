#include "cli/job_options.h"

#include <algorithm>
#include <limits>

#include "cli/exit_code.h"
#include "media/document/page_ranges.h"
#include "terminal/progress.h"

namespace ommat {

SourceOptions source_options(SourceOptions source, const AskOptions& ask) {
  source.detail = ask.detail;
  source.frames = ask.frames;
  return source;
}

void add_job_options(CLI::App& command, JobOptions& job) {
  constexpr std::int64_t kOne = 1;
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
  add_value(command, "--out", job.out, "DIR", "The folder for the results; the same command again resumes");
  add_value(command, "--column", job.source.column, "NAME", "A table's column of paths or URLs (default: detected)");
  const auto set_every = [&job](const std::string& given) { job.source.set_every(given); };
  add_parsed(command, "--every", set_every, "N|TIME",
             "Take every Nth file, row or frame; or a frame of video so often, as in 2s");
  add_pages(command, job.source.pages);
  add_number(command, "--limit", job.source.limit, kOne, kMost, "Take only the first N items");
  command.add_flag("--retry-failed", job.retry_failed, "Ask again about the items that failed before");
  add_number(command, "--in-flight", job.in_flight, std::size_t{1}, kMaxWindow,
             "Items being worked on at once (default: 8 to 24, by threads; or 24 for each upstream)");
  add_number(command, option::kStallTimeout.flag, job.stall_seconds, kLeastStallSeconds, kMostStallSeconds,
             "Halt once the model has been silent for so many seconds (default: 300 for an upstream)");
}

void add_pages(CLI::App& command, std::vector<PageRange>& pages) {
  const auto set_pages = [&pages](const std::string& given) { pages = parse_page_ranges(given); };
  add_parsed(command, option::kPages.flag, set_pages, "1,3-5", "The pages of each PDF or TIFF, from 1 (default: all)");
}

void add_unit(CLI::App& command, std::optional<ItemUnit>& unit) {
  add_choice(command, "--unit", unit, {{"frame", ItemUnit::frame}, {"episode", ItemUnit::episode}},
             "An item is each frame of a dataset (the default), or each episode as a video");
}

void add_cascade_options(CLI::App& command, CascadeOptions& options) {
  command.add_flag("--cascade", options.asks_model,
                   "Embed every item, ask the model about a few, and learn the other answers from those");
  const auto set_limit = [&options](const std::string& given) { options.ask = QuestionLimit::parse(given); };
  add_parsed(command, "--ask", set_limit, "N|N%", "With --cascade: the most questions (default: 15%, from 30 to 300)");
  add_number(command, "--agreement", options.agreement, kLeastAgreement, kMostAgreement,
             "With --cascade: ask until an audit shows this agreement with the model, such as 0.95");
  add_value(command, "--examples", options.examples, "CASES",
            "Learn the choices from these class folders or this table");
  add_value(command, "--embedder", options.embedder, "NAME_OR_FOLDER",
            fmt::format("The embedding model of --cascade and --examples (default: {})", kDefaultEmbedder));
}

int run_and_report(PreparedJob& job, bool only_merges, const std::stop_token& stop) {
  JobBar bar;
  JobPlan plan = job.plan;
  plan.run.on_progress = std::bind_front(&JobBar::update, &bar);
  const JobOutcome outcome = (only_merges ? merge_shards : start_or_resume)(job.job(), plan, stop);
  bar.clear();

  const JobMessages messages = job.messages(outcome);
  std::ranges::for_each(messages.notices, print_note);
  std::ranges::for_each(messages.cascade, print_note);
  for (const std::string& warning : messages.warnings) print_note("warning: " + warning);
  if (outcome.halt) {
    print_note(outcome.halt->what());
    print_note(messages.summary);
    return exit_code(outcome.halt->fault());
  }
  std::ranges::for_each(messages.spans, print_note);
  print_result(messages.summary + "\n");
  return outcome.counts.failed > 0 ? kExitFailed : 0;
}

}  // namespace ommat
