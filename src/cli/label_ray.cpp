#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "base/json.h"
#include "cli/label.h"

namespace ommat {
namespace {

// The keyword arguments of ommat.ray.label.
Json ray_arguments(const LabelCommand& command) {
  Json given;
  const auto add = [&given](const char* name, const auto& value) {
    if (value) given[name] = *value;
  };
  const SourceOptions& source = command.job.source;
  given["source"] = source.location;
  given["prompt"] = command.prompts;
  given["out"] = command.job.out.string();
  given["retry_failed"] = command.job.retry_failed;
  given["cameras"] = source.cameras;
  add("address", command.ray);
  add("workers", command.workers);
  add("in_flight", command.job.in_flight);
  add("stall_timeout", command.job.stall_seconds);
  add("column", source.column);
  add("every", source.every);
  add("episodes", source.episodes);
  add("limit", source.limit);
  if (source.unit) given["unit"] = source.unit == ItemUnit::frame ? "frame" : "episode";
  for (const LabelExport format : command.exports) given["export"] += format == LabelExport::csv ? "csv" : "jsonl";

  const ModelOptions& model = command.model;
  given["precision"] = model.precision == Precision::f32 ? "f32" : "fast";
  given["weights"] = model.tuning.weights == WeightBits::four ? "q4" : "q8";
  given["upstream"] = model.upstreams;
  if (command.has_threads) given["threads"] = model.threads;
  add("model", model.name);
  add("max_pixels", model.tuning.max_pixels);
  add("kv_memory", model.kv_memory);
  add("media_memory", model.media_memory);

  const AskOptions& ask = command.ask;
  const Request request = ask.make_request();
  given["detail"] = detail_name(ask.detail);
  given["temperature"] = request.sampling.temperature;
  given["top_k"] = request.sampling.top_k;
  given["top_p"] = request.sampling.top_p;
  add("seed", ask.seed);
  if (!request.answer_choices.empty()) given["choices"] = request.answer_choices;
  add("system", ask.system);
  add("schema", request.schema);
  add("max_tokens", request.max_tokens);
  add("fps", ask.frames.fps);
  add("max_frames", ask.frames.max_frames);
  add("start", ask.frames.start);
  add("end", ask.frames.end);
  return given;
}

// Prefers the Python of the environment that this program is installed in.
std::string python_program() {
  if (const char* named = std::getenv("OMMAT_PYTHON"); named != nullptr && *named != 0) return named;
  const std::filesystem::path beside = std::filesystem::read_symlink("/proc/self/exe").replace_filename("python3");
  return std::filesystem::exists(beside) ? beside.string() : "python3";
}

}  // namespace

void label_on_ray(const LabelCommand& command) {
  std::string arguments;
  try {
    arguments = ray_arguments(command).dump();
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
  execlp(python.c_str(), python.c_str(), "-P", "-m", "ommat._ray_command", std::to_string(file).c_str(), nullptr);
  throw bad_input("--ray needs Python with ommat and Ray, and {} cannot be run ({}); name one in OMMAT_PYTHON", python,
                  std::generic_category().message(errno));
}

}  // namespace ommat
