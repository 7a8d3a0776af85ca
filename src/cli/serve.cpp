#include <unistd.h>

#include <cerrno>

#include "backends/job_model.h"
#include "backends/open_embedder.h"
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
  ServerConfig config = options.config ? read_config(*options.config) : ServerConfig();
  if (options.state) prepare_state(*options.state);
  config.batches.in_flight = job_run_options(options.model, config.batches.in_flight, std::nullopt).window;
  config.upstream.on_note = log_line;
  Server server(config, options.host, options.port, options.no_auth, options.state);
  ModelOptions model = options.model;
  if (!model.media_memory) model.media_memory = config.media_memory;
  try {
    const ModelOptions of_embedder{.name = options.embedder, .precision = model.precision, .threads = model.threads};
    std::unique_ptr<Embedder> embedder = options.embedder ? open_embedding_model(of_embedder, stop) : nullptr;
    server.run(open_model(model, {config.engine, config.upstream}, stop), std::move(embedder), stop,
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
  command.add_option("--host", options.host, "The address to listen on (default: 127.0.0.1)")->type_name("ADDRESS");
  add_number(command, "--port", options.port, 0, 65535, "The port to listen on (default: 8000); 0 picks a free one");
  command.add_option("--config", options.config, "Keys, limits and pinned prompts, in TOML")->type_name("FILE");
  command.add_option("--state", options.state, "A folder in which files and batches outlive the server")
      ->type_name("DIR");
  command.add_flag("--no-auth", options.no_auth, "Listen beyond loopback although there are no keys");
  add_model_options(command, options.model);
  command
      .add_option("--embedder", options.embedder,
                  fmt::format("Also answer /v1/embeddings with this model, such as {}", kDefaultEmbedder))
      ->type_name("NAME_OR_FOLDER");
  command.footer("Example:\n  ommat serve --host 0.0.0.0 --config team.toml");
  return {&command, [owner](const std::stop_token& stop) { return serve(*owner, stop); }};
}

}  // namespace ommat
