#include "cli/serve.h"

#include <unistd.h>

#include <cerrno>

#include "cli/interrupt.h"
#include "cli/open_backend.h"
#include "server/server.h"

namespace ommat {
namespace {

void prepare_state(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error) throw bad_input("--state {}: {}; give a folder that you can write to", folder.string(), error.message());
}

}  // namespace

void serve(const ServeOptions& options, const std::stop_token& stop) {
  const ServerConfig config = options.config ? read_config(*options.config) : ServerConfig();
  Server server(config, options.host, options.port, options.no_auth);
  if (options.state) prepare_state(*options.state);
  try {
    server.run(open_backend(options.model, config.engine, config.upstream, stop), stop, stopped_by_sigterm);
  } catch (const Error& error) {
    if (error.fault() != Fault::cancelled) throw;
  }
  if (!stopped_by_sigterm()) throw cancelled();
}

}  // namespace ommat
