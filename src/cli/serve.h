#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>

#include "cli/commands.h"

namespace ommat {

struct ServeOptions {
  ModelOptions model;
  std::string host = "127.0.0.1";
  int port = 8000;
  std::optional<std::filesystem::path> config;
  std::optional<std::filesystem::path> state;
  bool no_auth = false;
};

// Returns after SIGTERM, and throws Fault::cancelled after Ctrl-C.
void serve(const ServeOptions& options, const std::stop_token& stop);

}  // namespace ommat
