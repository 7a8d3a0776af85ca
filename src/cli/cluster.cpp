#include "cli/cluster.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

#include "base/json.h"
#include "base/variables.h"
#include "media/document/page_ranges.h"

namespace ommat {
namespace {

constexpr int kMaxRayWorkers = 10'000;
// It imports nothing from the current folder. Python 3.10 has no -P for that.
constexpr const char* kRayCommand =
    "import sys; sys.path[:] = filter(None, sys.path); from ommat._ray_command import main; sys.exit(main())";

// Prefers the Python of the environment that this program is installed in.
std::string python_program() {
  if (const auto named = first_variable({"OMMAT_PYTHON"})) return *named;
  const std::filesystem::path beside = std::filesystem::read_symlink("/proc/self/exe").replace_filename("python3");
  return std::filesystem::exists(beside) ? beside.string() : "python3";
}

}  // namespace

void add_cluster_options(CLI::App& command, JobOptions& job, ClusterOptions& cluster) {
  const auto set_shard = [&job](const std::string& given) { job.shard = Shard::parse(given); };
  add_parsed(command, "--shard", set_shard, "I/N", "Do one of N shares; the last to finish merges them");
  command.add_flag("--merge", cluster.merge, "Only merge the shards' results, or say which are missing")
      ->excludes("--shard", "--retry-failed");
  add_value(command, "--ray", cluster.ray, "ADDRESS",
            "Run on this Ray cluster, such as auto or head:6379; --out may be in S3")
      ->excludes("--shard", "--merge");
  add_number(command, "--workers", cluster.workers, 1, kMaxRayWorkers,
             "With --ray: how many, each with --threads (default: enough to fill the cluster)")
      ->needs("--ray");
}

Json ray_job_arguments(const JobOptions& job, const ModelOptions& model, const ClusterOptions& cluster) {
  Json given;
  const auto add = [&given](const char* name, const auto& value) {
    if (value) given[name] = *value;
  };
  const SourceOptions& source = job.source;
  given["source"] = source.location;
  given["out"] = job.out.string();
  given["retry_failed"] = job.retry_failed;
  given["cameras"] = source.cameras;
  add("address", cluster.ray);
  add("workers", cluster.workers);
  add("in_flight", job.in_flight);
  add("stall_timeout", job.stall_seconds);
  add("column", source.column);
  if (source.every || source.every_seconds) given["every"] = source.every_text();
  add("episodes", source.episodes);
  if (!source.pages.empty()) given["pages"] = format_page_ranges(source.pages);
  add("limit", source.limit);
  if (source.unit) given["unit"] = source.unit == ItemUnit::frame ? "frame" : "episode";
  add("fps", source.frames.fps);
  add("max_frames", source.frames.max_frames);
  add("start", source.frames.start);
  add("end", source.frames.end);

  given["precision"] = std::string(name_of(model.precision));
  if (cluster.has_threads) given["threads"] = model.threads;
  add("model", model.name);
  add("media_memory", model.media_memory);
  return given;
}

void run_on_ray(const std::string& function, const Json& given) {
  std::string arguments;
  try {
    arguments = Json{{"function", function}, {"arguments", given}}.dump();
  } catch (const Json::type_error&) {
    throw bad_input("with --ray, prompts and paths must be UTF-8; check the terminal's encoding");
  }
  // A file and not an argument, whose size the system limits.
  const int file = memfd_create("ommat-job", 0);
  if (file < 0 || pwrite(file, arguments.data(), arguments.size(), 0) != std::ssize(arguments)) {
    throw failure("cannot pass the job on to Python: {}", std::generic_category().message(errno));
  }
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  const std::string python = python_program();
  execlp(python.c_str(), python.c_str(), "-c", kRayCommand, std::to_string(file).c_str(), nullptr);
  throw bad_input("--ray needs Python with ommat and Ray, and {} cannot be run ({}); name one in OMMAT_PYTHON", python,
                  std::generic_category().message(errno));
}

}  // namespace ommat
