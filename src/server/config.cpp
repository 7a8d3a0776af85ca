#include "server/config.h"

#include <algorithm>
#include <cstdlib>

#include "base/ascii.h"
#include "base/file.h"
#include "server/config_table.h"

namespace ommat {
namespace {

constexpr std::uint64_t kMaxFileBytes = 16 * kMiB;
constexpr std::uint64_t kMaxRate = 1'000'000'000'000;
constexpr std::uint64_t kMaxCount = 1'000'000;
constexpr std::uint64_t kMaxMemory = 16384 * kGiB;
constexpr std::uint64_t kMaxPoolThreads = 256;

template <typename Target, typename Value>
void set(Target& target, const std::optional<Value>& value) {
  if (value) target = *value;
}

void read_rates(ConfigTable& table, KeyLimits& limits) {
  set(limits.direct.requests, table.number("rpm", 1, kMaxRate));
  set(limits.direct.tokens, table.number("tpm", 1, kMaxRate));
  set(limits.batch_lines.requests, table.number("batch_rpm", 1, kMaxRate));
  set(limits.batch_lines.tokens, table.number("batch_tpm", 1, kMaxRate));
}

std::optional<std::string> read_secret(ConfigTable& table) {
  std::optional<std::string> secret = table.text("key");
  const std::optional<std::string> variable = table.text("key_env");
  if (secret && variable) throw table.error("key_env", "stands beside 'key'; keep only one of them");
  if (variable) {
    const char* value = std::getenv(variable->c_str());
    secret = ascii::trim(value != nullptr ? value : "");
    if (secret->empty()) throw table.error("key_env", "names an environment variable that is unset or empty; set it");
  }
  if (secret && std::ranges::any_of(*secret, [](char c) { return c <= ' ' || c > '~'; })) {
    throw table.error(variable ? "key_env" : "key", "gives a key with spaces or beyond ASCII; clients cannot send it");
  }
  return secret;
}

void read_key(ConfigTable& table, ServerConfig& config) {
  const std::optional<std::string> name = table.text("name");
  const std::optional<std::string> secret = read_secret(table);
  KeyLimits limits = config.default_limits;
  read_rates(table, limits);
  table.finish();
  if (!name) throw table.error("name", "is missing; give each key a name for the log");
  if (!secret) throw table.error("key", "is missing; give 'key' or 'key_env'");
  if (*name == *secret) throw table.error("name", "equals the key, and names are logged; choose another");

  ApiKey key{*name, Hasher().add(as_bytes(*secret)).fingerprint(), limits};
  for (const ApiKey& other : config.keys) {
    if (other.name == key.name) throw table.error("name", "is that of an earlier key; give each its own");
    if (other.digest == key.digest) {
      throw table.error(table.text("key") ? "key" : "key_env", "repeats an earlier key; give each name its own");
    }
  }
  config.keys.push_back(std::move(key));
}

void read_pin(ConfigTable& table, EngineOptions& engine) {
  const std::optional<std::string> system = table.text("system");
  table.finish();
  if (!system) throw table.error("system", "is missing; give the system prompt to pin");
  engine.pinned_systems.push_back(*system);
}

void read_server(ConfigTable table, ServerConfig& config) {
  HttpLimits& http = config.http;
  set(config.default_max_tokens, table.number("default_max_tokens", 1, kMaxCount));
  set(config.max_queue, table.number("max_queue", 2, kMaxCount));
  set(http.max_connections, table.number("max_connections", 1, kMaxCount));
  set(http.max_header_bytes, table.size("max_header_size", kKiB, 64 * kKiB));
  set(http.max_body_bytes, table.size("max_body_size", kKiB, kGiB));
  set(config.body_memory, table.size("body_memory", kKiB, kMaxMemory));
  set(http.max_unread_bytes, table.size("max_unread_size", kKiB, kGiB));
  set(http.client_timeout, table.duration("client_timeout"));
  set(http.idle_timeout, table.duration("idle_timeout"));
  set(http.keep_alive_interval, table.duration("keep_alive_interval"));
  set(config.drain_timeout, table.duration("drain_timeout", /*may_be_zero=*/true));
  set(config.metrics_need_key, table.flag("metrics_need_key"));
  table.finish();
}

void read_engine(ConfigTable table, EngineOptions& engine) {
  engine.kv_bytes = table.size("kv_memory", kKiB, kMaxMemory);
  set(engine.embedding_bytes, table.size("embedding_cache", 0, kMaxMemory));
  set(engine.max_sequences, table.number("max_sequences", 1, 1024));
  table.finish();
}

void read_batcher(ConfigTable table, BatcherLimits& batcher) {
  set(batcher.max_batch, table.number("max_batch", 1, kMaxCount));
  set(batcher.max_tokens, table.number("max_tokens", 1, kMaxRate));
  set(batcher.max_wait, table.duration("max_wait", /*may_be_zero=*/true));
  set(batcher.promote_after, table.duration("promote_after", /*may_be_zero=*/true));
  table.finish();
}

void read_responses(ConfigTable table, StoreLimits& store) {
  set(store.max_age, table.duration("max_age"));
  set(store.max_bytes, table.size("max_size", kKiB, kMaxMemory));
  table.finish();
}

void read_batches(ConfigTable table, BatchLimits& batches) {
  set(batches.max_file_bytes, table.size("max_file_size", kKiB, kMaxMemory));
  set(batches.max_stored_bytes, table.size("max_stored_size", kKiB, kMaxMemory));
  batches.in_flight = table.number("in_flight", 1, 1024);
  table.finish();
}

void read_media(ConfigTable table, ServerConfig& config) {
  DownloadLimits& downloads = config.downloads;
  for (const std::string& text : table.texts("allow_networks")) {
    const std::optional<Subnet> network = parse_network(text);
    if (!network) {
      throw table.error("allow_networks", fmt::format("has an item, number {}, that is no network like \"10.0.0.0/8\"",
                                                      downloads.allowed.size() + 1));
    }
    downloads.allowed.push_back(*network);
  }
  set(downloads.max_urls, table.number("max_urls", 0, kMaxPictures));
  set(downloads.max_bytes, table.size("max_download_size", kKiB, kMaxPictureBytes));
  set(downloads.timeout, table.duration("download_timeout"));
  set(downloads.at_once, table.number("max_downloads", 1, kMaxPoolThreads));
  config.media_memory = table.size("memory", kKiB, kMaxMemory);
  set(config.max_decodes, table.number("max_decodes", 1, kMaxPoolThreads));
  table.finish();
}

void read_upstream(ConfigTable table, UpstreamOptions& upstream) {
  if (const std::optional<std::string> body = table.text("body")) {
    try {
      upstream.body = canonical_upstream_body(*body, "its text");
    } catch (const Error& error) {
      throw table.error("body", fmt::format("cannot be used: {}", error.what()));
    }
  }
  set(upstream.api_key, read_secret(table));
  set(upstream.max_in_flight, table.number("max_in_flight", 1, 1024));
  table.finish();
}

}  // namespace

ServerConfig read_config(const std::filesystem::path& path) {
  const toml::table root = parse_toml(as_text(read_file(path, kMaxFileBytes)), path.string());
  ConfigTable file(root, path.string());

  ServerConfig config;
  ConfigTable limits = file.table("limits");
  read_rates(limits, config.default_limits);
  limits.finish();
  for (ConfigTable& key : file.tables("keys")) read_key(key, config);
  for (ConfigTable& pin : file.tables("pins")) read_pin(pin, config.engine);
  read_server(file.table("server"), config);
  read_engine(file.table("engine"), config.engine);
  read_batcher(file.table("batcher"), config.engine.batcher);
  config.upstream.batcher = config.engine.batcher;
  read_responses(file.table("responses"), config.store);
  read_batches(file.table("batches"), config.batches);
  read_media(file.table("media"), config);
  read_upstream(file.table("upstream"), config.upstream);
  file.finish();

  // Otherwise a request could be told to retry for ever.
  if (config.body_memory < config.http.max_body_bytes + config.downloads.max_bytes) {
    throw bad_input("{}: 'body_memory' is {}, less than 'max_body_size' and 'max_download_size' together; make it {}",
                    path.string(), format_size(config.body_memory),
                    format_size(config.http.max_body_bytes + config.downloads.max_bytes));
  }
  return config;
}

}  // namespace ommat
