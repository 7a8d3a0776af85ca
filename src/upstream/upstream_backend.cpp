#include "upstream/upstream_backend.h"

#include <algorithm>
#include <future>
#include <limits>
#include <map>
#include <utility>

#include "admission/decode_cache.h"
#include "base/json.h"
#include "base/option.h"
#include "policy/request_check.h"
#include "upstream/chat_body.h"
#include "upstream/estimates.h"
#include "upstream/load_balancer.h"
#include "upstream/rendering.h"

namespace ommat {
namespace upstream {
namespace {

constexpr std::size_t kMaxServers = 256;
constexpr std::size_t kMostInFlight = 1024;
// For servers that do not tell theirs.
constexpr std::size_t kAssumedContext = 32768;
constexpr std::size_t kMaxExtraBodyBytes = 64 * kKiB;

// Gemini lists "models/NAME", and Ollama "NAME:latest". Both take the bare name.
bool is_listed_as(const std::string& name, const ListedModel& model) {
  return model.name == name || model.name == "models/" + name || model.name == name + ":latest";
}

class UpstreamTicket final : public Ticket {
 public:
  UpstreamTicket(LoadBalancer& balancer, std::uint64_t backend_id, PreparedRequest prepared, std::vector<Asset> assets,
                 std::size_t max_tokens)
      : balancer_(balancer),
        backend_id_(backend_id),
        prepared_(std::move(prepared)),
        assets_(std::move(assets)),
        max_tokens_(max_tokens) {}

  [[nodiscard]] std::size_t prompt_tokens() const override { return prepared_.prompt_tokens; }
  [[nodiscard]] std::size_t max_tokens() const override { return max_tokens_; }

  void load(const std::stop_token& stop) override {
    prepared_.memory = render_media(prepared_.request, std::exchange(assets_, {}), backend_id_, stop);
    prepared_.affinity = affinity_of(prepared_.request);
  }

  void start(std::size_t max_tokens, EventSink sink, std::stop_token stop) override {
    // What the context has left is only a guess here, so the upstream is left to work it out.
    if (prepared_.request.max_tokens || max_tokens < max_tokens_) prepared_.max_tokens = max_tokens;
    prepared_.sink = std::move(sink);
    balancer_.submit(std::move(prepared_), stop);
  }

 private:
  LoadBalancer& balancer_;
  std::uint64_t backend_id_;
  PreparedRequest prepared_;
  std::vector<Asset> assets_;
  std::size_t max_tokens_;
};

class UpstreamBackend final : public Backend {
 public:
  UpstreamBackend(const UpstreamOptions& options, const std::stop_token& stop)
      : balancer_(options), model_(options.model.value_or("")) {
    std::vector<std::future<std::vector<ListedModel>>> lists;
    lists.reserve(balancer_.size());
    for (std::size_t server = 0; server < balancer_.size(); ++server) {
      lists.push_back(std::async(std::launch::async, &Endpoint::list_models, &balancer_.endpoint(server), stop));
    }
    std::vector<Error> failures;
    for (std::size_t server = 0; server < balancer_.size(); ++server) {
      std::vector<ListedModel> models;
      try {
        models = lists[server].get();
      } catch (const Error& error) {
        if (error.fault() == Fault::cancelled) throw;
        failures.push_back(error);
        balancer_.mark_down(server);
        continue;
      }
      adopt(balancer_.endpoint(server), models);
    }
    if (failures.size() == balancer_.size()) throw Error(failures.front());
  }

  [[nodiscard]] std::string model_name() const override { return model_; }
  [[nodiscard]] std::size_t context_length() const override { return context_length_.value_or(kAssumedContext); }

  [[nodiscard]] std::unique_ptr<Ticket> validate(Request request) override {
    check_request(request, /*vocabulary=*/std::numeric_limits<TokenId>::max());
    if (request.constraint) throw bad_input("a token constraint cannot be sent to an upstream; give a JSON Schema");
    check_schemas(request);
    if (context_length_ && request.max_tokens >= *context_length_) {
      throw Error(Fault::context_exceeded,
                  fmt::format("the prompt and an answer of {} tokens exceed the context of {}; ask for fewer",
                              *request.max_tokens, *context_length_));
    }
    std::vector<Asset> assets = validate_media(request);
    // This is only an estimate, so it rejects nothing. If the prompt is too long, the upstream says so.
    const std::size_t prompt_tokens = estimate_prompt_tokens(request, assets);
    const std::size_t context = context_length_.value_or(kAssumedContext);
    const std::size_t max_tokens = request.max_tokens.value_or(context - std::min(prompt_tokens, context - 1));
    return std::make_unique<UpstreamTicket>(
        balancer_, backend_id_,
        PreparedRequest{.request = std::move(request), .model = model_, .prompt_tokens = prompt_tokens},
        std::move(assets), max_tokens);
  }

  [[nodiscard]] BackendStats stats() const override { return balancer_.stats(); }

 private:
  void adopt(const Endpoint& server, const std::vector<ListedModel>& models) {
    if (model_.empty()) {
      model_ = models.front().name;
      if (models.size() > 1 && models.front().vendor != Vendor::ommat) {
        server.note(fmt::format("lists {} models, and the first is used: '{}'; {} names another", models.size(),
                                server.sanitize(model_), option::kModel));
      }
    }
    const auto found = std::ranges::find_if(models, [&](const auto& model) { return is_listed_as(model_, model); });
    if (found == models.end()) {
      throw bad_input("{}: has no model '{}', but has '{}'; name one that every upstream has", server.name(),
                      server.sanitize(model_), server.sanitize(models.front().name));
    }
    if (found->context_length) context_length_ = std::min(*found->context_length, context_length_.value_or(SIZE_MAX));
  }

  LoadBalancer balancer_;
  std::uint64_t backend_id_ = decode_cache().new_backend_id();
  std::string model_;
  std::optional<std::size_t> context_length_;  // the least that any server told
};

}  // namespace
}  // namespace upstream

std::string canonical_upstream_body(std::string_view text, std::string_view name) {
  if (text.size() > upstream::kMaxExtraBodyBytes) {
    throw bad_input("{} has {}; the limit is {}", name, format_size(text.size()),
                    format_size(upstream::kMaxExtraBodyBytes));
  }
  const Json fields = parse_json(text, name);
  if (!fields.is_object()) throw bad_input(R"({} is no JSON object; give one such as {{"seed": null}})", name);
  for (const char* key : {"messages", "model", "n", "stream"}) {
    if (fields.contains(key))
      throw bad_input("{} has '{}', which each request sets for itself; leave it out", name, key);
  }
  // Sorted only at the top, since the order within a schema matters.
  return fields.empty() ? "" : to_text(fields.get<std::map<std::string, Json>>());
}

std::unique_ptr<Backend> open_upstream_backend(const UpstreamOptions& options, const std::stop_token& stop) {
  if (options.urls.empty() || options.urls.size() > upstream::kMaxServers) {
    throw bad_input("{} upstreams are given; give 1 to {}", options.urls.size(), upstream::kMaxServers);
  }
  if (options.max_in_flight == 0 || options.max_in_flight > upstream::kMostInFlight) {
    throw bad_input("max_in_flight is {}; give a number from 1 to {}", options.max_in_flight, upstream::kMostInFlight);
  }
  return std::make_unique<upstream::UpstreamBackend>(options, stop);
}

}  // namespace ommat
