#include "cli/job_options.h"

#include <limits>

#include "media/document/page_ranges.h"

namespace ommat {

SourceOptions JobOptions::source_options(const AskOptions& ask) const {
  SourceOptions options = source;
  options.detail = ask.detail;
  options.frames = ask.frames;
  return options;
}

void add_job_options(CLI::App& command, JobOptions& job) {
  constexpr std::int64_t kOne = 1;
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
  command.add_option("--out", job.out, "The folder for the results; the same command again resumes")->type_name("DIR");
  command.add_option("--column", job.source.column, "A table's column of paths or URLs (default: detected)")
      ->type_name("NAME");
  const auto set_every = [&job](const std::string& given) { job.source.set_every(given); };
  command
      .add_option_function<std::string>("--every", set_every,
                                        "Take every Nth file, row or frame; or a frame of video so often, as in 2s")
      ->type_name("N|TIME");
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
  command
      .add_option_function<std::string>(option::kPages.flag, set_pages,
                                        "The pages of each PDF or TIFF, from 1 (default: all)")
      ->type_name("1,3-5");
}

void add_unit(CLI::App& command, std::optional<ItemUnit>& unit) {
  add_choice(command, "--unit", unit, {{"frame", ItemUnit::frame}, {"episode", ItemUnit::episode}},
             "An item is each frame of a dataset (the default), or each episode as a video");
}

}  // namespace ommat
