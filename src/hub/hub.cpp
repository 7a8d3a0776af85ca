#include "hub/hub.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/units.h"
#include "hub/cache.h"
#include "hub/client.h"
#include "storage/hub_settings.h"

namespace ommat {
namespace {

namespace fs = std::filesystem;
using hub::Cache;
using hub::ModelName;
using hub::RemoteFile;

constexpr auto kConfig = "config.json";
constexpr auto kTokenizer = "tokenizer.json";
constexpr auto kWeights = "model.safetensors";
constexpr auto kWeightsIndex = "model.safetensors.index.json";
constexpr std::array kOptionalFiles = {
    "tokenizer_config.json", "special_tokens_map.json", "generation_config.json", "preprocessor_config.json",
    "processor_config.json", "chat_template.jinja",     "chat_template.json",     "video_preprocessor_config.json"};

constexpr std::uint64_t kMaxJsonBytes = 64 * kMiB;
constexpr std::size_t kMaxShards = 4096;

Json read_json(const fs::path& file) { return parse_json(as_text(read_file(file, kMaxJsonBytes)), file.string()); }

std::set<std::string> shards_in(const fs::path& index_file) {
  const Json index = read_json(index_file);
  std::set<std::string> shards;
  if (json_at(index, "weight_map").is_object()) {
    for (const Json& value : index["weight_map"]) {
      const std::string name = unquoted_text(value);
      if (!hub::is_inner_path(name) || !name.ends_with(".safetensors")) {
        throw bad_input("{}: names the shard '{}', which is no safetensors file inside the model; choose another model",
                        index_file.string(), ascii::printable(name));
      }
      shards.insert(name);
    }
  }
  if (shards.empty() || shards.size() > kMaxShards) {
    throw bad_input("{}: its weight_map names {} shards, and 1 to {} are wanted; choose another model",
                    index_file.string(), shards.size(), kMaxShards);
  }
  return shards;
}

// What the cache alone can tell about one commit.
class Snapshot {
 public:
  enum class State {
    partial,    // a file is known to be missing
    uncertain,  // it can be loaded, but the repository may have more files that matter
    complete,
  };

  Snapshot(const Cache& cache, std::string commit)
      : cache_(cache), commit_(std::move(commit)), listing_(cache.listing(commit_)) {}

  [[nodiscard]] const std::string& commit() const { return commit_; }
  [[nodiscard]] fs::path folder() const { return cache_.snapshot(commit_); }
  [[nodiscard]] bool has(const std::string& name) const { return cache_.has(commit_, name); }

  // Whether the file is cached, or known not to exist.
  [[nodiscard]] bool is_resolved(const std::string& name) const {
    return has(name) || cache_.is_marked_absent(commit_, name) || (listing_ && !listing_->contains(name));
  }

  [[nodiscard]] bool has_weights() const {
    if (has(kWeights)) return true;
    return has(kWeightsIndex) &&
           std::ranges::all_of(shards_in(folder() / kWeightsIndex), [&](const auto& shard) { return has(shard); });
  }

  [[nodiscard]] State state() const {
    if (!has(kConfig) || !has(kTokenizer) || !has_weights()) return State::partial;
    if (std::ranges::all_of(kOptionalFiles, [&](const char* name) { return is_resolved(name); }))
      return State::complete;
    if (listing_ || cache_.is_unfinished(commit_)) return State::partial;
    return has_essential_files() ? State::complete : State::uncertain;
  }

 private:
  // Another program's download need not record which files the repository lacks, so judge it by what it holds.
  [[nodiscard]] bool has_essential_files() const {
    if (!is_resolved("tokenizer_config.json") || !is_resolved("generation_config.json")) return false;
    const Json config = read_json(folder() / kConfig);
    if (config.contains("video_token_id") && !is_resolved("video_preprocessor_config.json")) return false;
    if (config.contains("vision_config")) {
      // A vision model's tokenizer may hold the template of its text model, which is not the one wanted.
      return is_resolved("preprocessor_config.json") && is_resolved("processor_config.json") && has_template_file();
    }
    return has_template_file() ||
           (has("tokenizer_config.json") && read_json(folder() / "tokenizer_config.json").contains("chat_template"));
  }

  [[nodiscard]] bool has_template_file() const { return has("chat_template.jinja") || has("chat_template.json"); }

  const Cache& cache_;
  std::string commit_;
  std::optional<std::set<std::string>> listing_;
};

// Brings one snapshot to completion.
class Download {
 public:
  Download(const ModelName& model, const Cache& cache, const HubOptions& options)
      : model_(model), cache_(cache), options_(options), client_(model, options.stop) {}

  // The first answer fixes the commit, so a push in the meantime cannot mix two versions.
  RemoteFile find_config() { return require(model_.revision, kConfig); }

  fs::path complete(const RemoteFile& config) {
    const Snapshot snapshot(cache_, config.commit);
    add(config);
    if (options_.on_config) options_.on_config(snapshot.folder());

    // Looked for first, so that a repository without them is refused at once, and fetched last.
    const std::optional<RemoteFile> weights =
        snapshot.has_weights() ? std::nullopt : std::optional(find_weights(snapshot));
    if (!snapshot.has(kTokenizer)) add(require(snapshot.commit(), kTokenizer));
    for (const char* name : kOptionalFiles) {
      if (snapshot.is_resolved(name)) continue;
      if (const std::optional<RemoteFile> file = find(snapshot.commit(), name)) add(*file);
    }
    if (weights) add(*weights);
    if (!snapshot.has(kWeights)) add_shards(snapshot);

    cache_.set_commit(model_.revision, snapshot.commit());
    cache_.mark_finished(snapshot.commit());
    return snapshot.folder();
  }

 private:
  std::optional<RemoteFile> find(const std::string& commit, const std::string& name) {
    std::optional<RemoteFile> file = client_.find(commit, name);
    if (!file) cache_.mark_absent(commit, name);
    return file;
  }

  RemoteFile require(const std::string& revision, const std::string& name) {
    if (std::optional<RemoteFile> file = client_.find(revision, name)) return *std::move(file);
    throw bad_input("{}: has no {}; choose a whole model in the transformers format", model_.shown(), name);
  }

  RemoteFile find_weights(const Snapshot& snapshot) {
    for (const char* name : {kWeights, kWeightsIndex}) {
      if (std::optional<RemoteFile> file = find(snapshot.commit(), name)) return *std::move(file);
    }
    throw bad_input("{}: has no {}, whole or in shards; choose a copy with safetensors weights, not .bin, GGUF or ONNX",
                    model_.shown(), kWeights);
  }

  void add_shards(const Snapshot& snapshot) {
    for (const std::string& shard : shards_in(snapshot.folder() / kWeightsIndex)) {
      if (!snapshot.has(shard)) add(require(snapshot.commit(), shard));
    }
  }

  void add(const RemoteFile& file) {
    const auto report = [&](std::uint64_t done) {
      if (options_.on_progress) options_.on_progress({.file = file.name, .done = done, .total = file.size});
    };
    cache_.add(file, [&](const Descriptor& part) { client_.download(file, part, report); }, options_.stop);
  }

  const ModelName& model_;
  const Cache& cache_;
  const HubOptions& options_;
  hub::Client client_;
};

bool needs_no_download(Snapshot::State state) {
  return state == Snapshot::State::complete || (state == Snapshot::State::uncertain && hub::is_offline());
}

fs::path resolve_on_hub(const ModelName& model, const HubOptions& options) {
  const Cache cache(hub::cache_folder(), model.repository);
  const std::optional<std::string> commit = cache.commit_of(model.revision);
  const Snapshot::State state = commit ? Snapshot(cache, *commit).state() : Snapshot::State::partial;
  const bool loadable = state != Snapshot::State::partial;
  if (needs_no_download(state)) return cache.snapshot(*commit);
  if (hub::is_offline()) {
    throw failure("{}: is not fully cached in {}, and HF_HUB_OFFLINE forbids a download; unset it, or give a folder",
                  model.shown(), hub::cache_folder().string());
  }

  Download download(model, cache, options);
  RemoteFile config;
  try {
    config = download.find_config();
  } catch (const Error& error) {
    if (error.fault() == Fault::cancelled) throw;
    if (loadable) return cache.snapshot(*commit);
    if (error.fault() != Fault::failure) throw;
    throw failure("{} is not fully cached, and cannot be downloaded: {}", model.shown(), error.what());
  }
  return download.complete(config);
}

}  // namespace

fs::path resolve_model(const std::string& name_or_folder, const HubOptions& options) {
  std::error_code error;
  const fs::file_status status = fs::status(name_or_folder, error);
  if (fs::is_directory(status)) return name_or_folder;
  if (fs::exists(status)) {
    throw bad_input("{}: is a file; give the folder that holds config.json and the weights", name_or_folder);
  }
  if (const std::optional<ModelName> model = ModelName::parse(name_or_folder)) return resolve_on_hub(*model, options);
  if (error == std::errc::permission_denied) throw read_error(name_or_folder, error.value());
  throw bad_input("'{}': no such folder, and not a Hub name of the form OWNER/NAME[@REVISION]; check the spelling",
                  name_or_folder);
}

std::optional<fs::path> find_local_model(const std::string& name_or_folder) {
  if (std::error_code absent; fs::is_directory(name_or_folder, absent)) return name_or_folder;
  const std::optional<ModelName> model = ModelName::parse(name_or_folder);
  if (!model) return std::nullopt;
  const Cache cache(hub::cache_folder(), model->repository);
  const std::optional<std::string> commit = cache.commit_of(model->revision);
  if (!commit || !needs_no_download(Snapshot(cache, *commit).state())) return std::nullopt;
  return cache.snapshot(*commit);
}

std::optional<std::string> find_model_commit(const std::string& name, const std::stop_token& stop) {
  const std::optional<ModelName> model = ModelName::parse(name);
  if (!model || hub::is_offline()) return std::nullopt;
  try {
    const std::optional<RemoteFile> config = hub::Client(*model, stop).find(model->revision, kConfig);
    return config ? std::optional(config->commit) : std::nullopt;
  } catch (const Error& error) {
    if (error.fault() == Fault::cancelled) throw;
    return std::nullopt;
  }
}

}  // namespace ommat
