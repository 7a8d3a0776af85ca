#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/request.h"
#include "kernels/precision.h"

namespace ommat {

inline constexpr const char* kDefaultModel = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct";

// Small models can repeat themselves until the context is full, which takes minutes.
inline constexpr std::size_t kDefaultMaxTokens = 512;

struct ModelOptions {
  std::optional<std::string> name;
  std::vector<std::string> upstreams;
  Precision precision = Precision::fast;
  int threads = 1;
};

struct GenerateOptions {
  ModelOptions model;
  std::string prompt;
  std::optional<std::string> system;
  std::vector<std::string> images;
  Detail detail = Detail::automatic;
  Request request;  // all but its messages
  std::optional<std::filesystem::path> schema;
  bool json = false;
  std::optional<std::filesystem::path> save_inputs;
};

void generate(const GenerateOptions& options, const std::stop_token& stop);
void doctor();

}  // namespace ommat
