#pragma once

#include <filesystem>
#include <memory>
#include <stop_token>
#include <string_view>
#include <vector>

#include "models/config.h"
#include "models/model.h"
#include "models/tuning.h"

namespace ommat {

struct Family;

// A checkpoint's config.json. Throws if it is missing or damaged, or if the weights are quantised.
Config read_model_config(const std::filesystem::path& folder);

// A checkpoint's folder whose architecture is known.
struct ModelFiles {
  // Throws if config.json is missing, damaged or of an architecture that no family runs.
  explicit ModelFiles(std::filesystem::path where, ModelTuning tuned = {});

  // The language model's part of the config, which is all of it for a text model.
  [[nodiscard]] Config text_config() const;
  [[nodiscard]] std::size_t context_length() const;

  std::filesystem::path folder;
  Config config;
  const Family& family;
  ModelTuning tuning;
};

// All that the rest of ommat knows of an architecture.
struct Family {
  std::vector<std::string_view> model_types;  // as config.json has them
  std::size_t default_context_length = 0;     // for a config without max_position_embeddings
  Network (*load_network)(Loader&, const ModelFiles&) = nullptr;
  std::unique_ptr<Preprocessor> (*load_preprocessor)(const ModelFiles&) = nullptr;  // null for a text model
};

Network load_network(const ModelFiles& files, Precision precision, Compute& compute, std::stop_token stop = {});

}  // namespace ommat
