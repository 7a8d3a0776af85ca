#include <unistd.h>

#include <cerrno>

#include "admission/memory_budget.h"
#include "backends/job_model.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/options.h"
#include "server/log.h"
#include "server/server.h"

namespace ommat {
namespace {

struct ServeOptions {
  ModelOptions model;
  std::optional<std::string> embedder;
  std::string host = "127.0.0.1";
  int port = 8000;
  std::optional<std::filesystem::path> config;
  std::optional<std::filesystem::path> state;
  bool no_auth = false;
};

void prepare_state(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error) throw bad_input("--state {}: {}; give a folder that you can write to", folder.string(), error.message());
}

// Returns after SIGTERM, and throws Fault::cancelled after Ctrl-C.
int serve(const ServeOptions& options, const std::stop_token& stop) {
  keep_memory_flat();
  ServerConfig config = options.config ? read_config(*options.config) : ServerConfig();
  if (options.state) prepare_state(*options.state);
  config.batches.in_flight = job_run_options(options.model, config.batches.in_flight, std::nullopt).window;
  config.upstream.on_note = log_line;
  Server server(config, options.host, options.port, options.no_auth, options.state);
  ModelOptions model = options.model;
  if (!model.media_memory) model.media_memory = config.media_memory;
  try {
    const ModelOptions of_embedder{.name = options.embedder, .precision = model.precision, .threads = model.threads};
    std::unique_ptr<Embedder> embedder = options.embedder ? open_embedder(of_embedder, stop) : nullptr;
    server.run(open_backend(model, {config.engine, config.upstream}, stop), std::move(embedder), stop,
               stopped_by_sigterm);
  } catch (const Error& error) {
    if (error.fault() != Fault::cancelled) throw;
  }
  if (!stopped_by_sigterm()) throw cancelled();
  return 0;
}

}  // namespace

Command add_serve(CLI::App& app) {
  const auto owner = std::make_shared<ServeOptions>();
  ServeOptions& options = *owner;
  CLI::App& command = *app.add_subcommand("serve", "Answer OpenAI's API over HTTP");
  add_value(command, "--host", options.host, "ADDRESS", "The address to listen on (default: 127.0.0.1)");
  add_number(command, "--port", options.port, 0, 65535, "The port to listen on (default: 8000); 0 picks a free one");
  add_value(command, "--config", options.config, "FILE", "Keys, limits and pinned prompts, in TOML");
  add_value(command, "--state", options.state, "DIR", "A folder in which files and batches outlive the server");
  command.add_flag("--no-auth", options.no_auth, "Listen beyond loopback although there are no keys");
  add_model_options(command, options.model);
  add_value(command, "--embedder", options.embedder, "NAME_OR_FOLDER",
            fmt::format("Also answer /v1/embeddings with this model, such as {}", kDefaultEmbedder));
  command.footer("Example:\n  ommat serve --host 0.0.0.0 --config team.toml");
  return {&command, [owner](const std::stop_token& stop) { return serve(*owner, stop); }};
}

}  // namespace ommat
