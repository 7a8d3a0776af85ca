#include "models/family.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/option.h"
#include "models/siglip.h"

namespace ommat {

// Each is defined at the end of its model's file, and registered by this line alone.
#define OMMAT_FAMILIES kIdefics3, kLlama, kQwen3Vl, kQwen35, kGemma4

extern const Family OMMAT_FAMILIES;

namespace {

constexpr auto kFamilies = std::to_array<std::reference_wrapper<const Family>>({OMMAT_FAMILIES});

const Family& family_of(const Config& config) {
  if (Siglip::runs(config)) {
    throw config.wrong("model_type",
                       fmt::format("that is an embedding model, which writes no text; give {}, or another {}",
                                   option::kChoices, option::kModel));
  }
  const std::string type = config.text("model_type");
  std::string known;
  for (const Family& family : kFamilies) {
    if (std::ranges::count(family.model_types, type) != 0) return family;
    for (const std::string_view other : family.model_types)
      known += fmt::format("{}{}", known.empty() ? "" : ", ", other);
  }
  throw config.wrong("model_type",
                     fmt::format("that architecture is unknown to ommat; choose a model of type {}", known));
}

}  // namespace

Config read_model_config(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder / "config.json")) {
    throw bad_input("{}: has no config.json; give the folder of a Hugging Face checkpoint", folder.string());
  }
  Config config = Config::read(folder / "config.json");
  if (config.has("quantization_config")) {
    throw config.wrong("quantization_config", "ommat quantises weights itself; use the unquantised checkpoint");
  }
  return config;
}

ModelFiles::ModelFiles(std::filesystem::path where, ModelTuning tuned)
    : folder(std::move(where)), config(read_model_config(folder)), family(family_of(config)), tuning(tuned) {}

Config ModelFiles::text_config() const {
  return family.load_preprocessor == nullptr ? config : config.section("text_config");
}

std::size_t ModelFiles::context_length() const {
  return text_config().size("max_position_embeddings", family.default_context_length);
}

Network load_network(const ModelFiles& files, Precision precision, Compute& compute, std::stop_token stop) {
  auto loader = std::make_unique<Loader>(files.folder, precision, files.tuning.weights, compute, std::move(stop));
  Network network = files.family.load_network(*loader, files);
  network.memory = std::move(loader);
  return network;
}

}  // namespace ommat
