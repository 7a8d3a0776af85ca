#include "server/openai/api.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/ascii.h"
#include "base/option.h"
#include "server/openai/embeddings.h"
#include "server/openai/routing.h"
#include "server/openai/run.h"
#include "server/openai/shared_fields.h"
#include "storage/url.h"

namespace ommat {
namespace openai {
namespace {

constexpr std::size_t kMinStreamKeyBytes = 16;
constexpr std::size_t kMaxStreamKeyBytes = 128;

const std::time_t kStartTime = std::time(nullptr);

std::size_t event_number(const std::string& name, std::string_view text) {
  const std::optional<std::uint64_t> number = ascii::to_number(text);
  if (!number || *number > INT64_MAX)
    throw invalid(name, fmt::format("must be an event's number, but is {}", shown(text)));
  return *number;
}

// One call, routed and answered.
class Call {
 public:
  Call(Gateway& gateway, std::shared_ptr<Store> store, const Exchange& exchange)
      : gateway_(gateway), store_(std::move(store)), exchange_(exchange), incoming_(exchange.incoming) {}

  void route() {
    const std::string_view path = incoming_.path;
    if (path == "/v1/chat/completions" && accepts({"POST"})) return create_completion();
    if (path == "/v1/responses" && accepts({"POST"})) return create_response();
    if (path == "/v1/embeddings" && accepts({"POST"})) return create_embeddings();
    count();
    if (path == "/v1/models" && accepts({"GET"})) return list_models();
    if (const auto id = after(path, "/v1/models/"); id && accepts({"GET"})) return retrieve_model(*id);
    if (const auto key = after(path, "/v1/chat/streams/"); key && accepts({"DELETE"})) return delete_stream(*key);
    if (const auto rest = after(path, "/v1/responses/")) {
      const std::string_view id = rest->substr(0, rest->find('/'));
      if (rest->substr(id.size()) == "/cancel" && accepts({"POST"})) return cancel_response(id);
      if (id == *rest && accepts({"GET", "DELETE"})) {
        return incoming_.method == "GET" ? retrieve_response(id) : delete_response(id);
      }
    }
    throw HttpError(404, "unknown_url",
                    fmt::format("{}: is no route of this server, which has /v1/models, /v1/chat/completions, "
                                "/v1/responses, /v1/messages, /v1/embeddings, /v1/files and /v1/batches",
                                shown(path)));
  }

  // Counts the call against its key, unless that is done.
  void count() {
    if (!std::exchange(counted_, true)) gateway_.count(exchange_);
  }

 private:
  [[nodiscard]] bool accepts(Names methods) const { return openai::accepts(exchange_, methods); }

  void send(std::string json) const { exchange_.reply->send_json(std::move(json)); }

  void send_deleted(std::string_view object, std::string_view id) const {
    send(to_text({{"id", id}, {"object", object}, {"deleted", true}}));
  }

  void submit(Request request, Run& run) {
    counted_ = true;
    gateway_.submit(exchange_, std::move(request), run.stop_token(), run.on_admitted());
  }

  static Json model_json(const std::string& name) {
    return {{"id", name}, {"object", "model"}, {"created", kStartTime}, {"owned_by", "ommat"}};
  }

  // Clients that are given no name take the first, so that is the one that chats.
  void list_models() const {
    Json models = Json::array({model_json(gateway_.model_name())});
    if (const Embedder* embedder = gateway_.embedder()) models.push_back(model_json(embedder->model_name()));
    send(to_text({{"object", "list"}, {"data", models}}));
  }

  void retrieve_model(std::string_view id) const {
    const std::string asked = percent_decode(id);
    const Embedder* embedder = gateway_.embedder();
    const bool is_embedder = embedder != nullptr && names_model(asked, embedder->model_name());
    const std::string name = is_embedder ? embedder->model_name() : gateway_.model_name();
    check_model(asked, name);
    send(to_text(model_json(name)));
  }

  void create_embeddings() {
    const Embedder* embedder = gateway_.embedder();
    if (embedder == nullptr) {
      throw HttpError(404, "unknown_url",
                      fmt::format("this server has no embedding model; start it with {}", option::kEmbedder));
    }
    EmbeddingsBody body = read_embeddings_body(incoming_.body, *embedder);
    counted_ = true;
    gateway_.embed(exchange_, std::move(body.request),
                   [reply = exchange_.reply, as_base64 = body.as_base64, model = embedder->model_name()](
                       std::span<const Embedding> vectors, std::size_t tokens) {
                     reply->send_json(embeddings_json(vectors, as_base64, model, tokens));
                   });
  }

  [[nodiscard]] StoreKey stream_key(std::string_view token) const {
    if (token.size() < kMinStreamKeyBytes || token.size() > kMaxStreamKeyBytes || percent_encode(token) != token) {
      throw invalid("Ommat-Stream-Key", fmt::format("must be {} to {} letters, digits or characters of \"-._~\"",
                                                    kMinStreamKeyBytes, kMaxStreamKeyBytes));
    }
    return {exchange_.caller.name, StoreKey::Kind::chat_stream, std::string(token)};
  }

  static HttpError unknown_stream() {
    return {404, "stream_not_found",
            "Ommat-Stream-Key: names no stream; it was cancelled or has expired, so start a new one"};
  }

  void create_completion() {
    const auto token = value_of(incoming_.headers, "ommat-stream-key");
    const auto last_id = value_of(incoming_.headers, "last-event-id");
    if (token) return create_or_resume(stream_key(*token), last_id);
    if (last_id) throw invalid("Last-Event-ID", "resumes nothing without an Ommat-Stream-Key; send both or neither");
    ChatBody body = read_chat_body(incoming_.body, gateway_.model_name());
    const auto run = std::make_shared<Run>(Run::Plan{.stream = body.stream}, chat_writer(body, gateway_.model_name()),
                                           exchange_.reply);
    submit(std::move(body.request), *run);
  }

  void create_or_resume(const StoreKey& key, std::optional<std::string_view> last_id) {
    const std::size_t skipped = last_id ? event_number("Last-Event-ID", *last_id) : 0;
    std::shared_ptr<Run> known = store_->find(key);
    if (!known) {
      if (last_id) throw unknown_stream();
      ChatBody body = read_chat_body(incoming_.body, gateway_.model_name());
      if (!body.stream) throw invalid("stream", "must be true in a request with an Ommat-Stream-Key");
      const auto run =
          std::make_shared<Run>(Run::Plan{.mode = Run::Mode::resumable, .stream = true, .store = store_, .key = key},
                                chat_writer(body, gateway_.model_name()), exchange_.reply);
      store_->check_capacity(run->bytes());
      known = store_->insert(key, run);
      if (known == run) return submit(std::move(body.request), *run);
    }
    count();
    known->follow(exchange_.reply, skipped);
  }

  void delete_stream(std::string_view token) const {
    const std::shared_ptr<Run> run = store_->find(stream_key(token));
    if (!run) throw unknown_stream();
    run->forget();
    send_deleted("chat.stream", token);
  }

  [[nodiscard]] StoreKey response_key(std::string_view id) const {
    return {exchange_.caller.name, StoreKey::Kind::response, std::string(id)};
  }

  [[nodiscard]] std::shared_ptr<Run> find_response(std::string_view id, const std::string& param = {}) const {
    if (std::shared_ptr<Run> run = store_->find(response_key(id))) return run;
    throw HttpError(
        404, param.empty() ? "response_not_found" : "previous_response_not_found",
        fmt::format("response {}: is not stored for this key; it may have expired, so send its input again", shown(id)),
        param);
  }

  [[nodiscard]] std::vector<Message> conversation_of(std::string_view id) const {
    const std::string param = "previous_response_id";
    std::optional<std::vector<Message>> messages = find_response(id, param)->conversation();
    if (!messages) throw invalid(param, "names a response that is still running, failed or was cancelled");
    for (Message& message : *messages) {
      for (Part& part : message.parts) {
        if (auto* picture = std::get_if<Picture>(&part)) picture->name = "a picture of the previous response";
        if (auto* video = std::get_if<Video>(&part)) video->name = "a video of the previous response";
        if (auto* audio = std::get_if<Audio>(&part)) audio->name = "a recording of the previous response";
      }
    }
    return std::move(*messages);
  }

  void create_response() {
    ResponseBody body = read_response_body(incoming_.body, gateway_.model_name(), [this](std::string_view id) {
      const std::shared_ptr<Run> run = store_->find(response_key(response_id_of(id)));
      return run ? run->item(id) : std::nullopt;
    });
    std::vector<Message>& messages = body.request.messages;
    if (body.previous_id) {
      const std::vector<Message> earlier = conversation_of(*body.previous_id);
      messages.insert(messages.begin(), earlier.begin(), earlier.end());
    }

    const StoreKey key = response_key(new_response_id());
    Run::Plan plan{.mode = body.background ? Run::Mode::background : Run::Mode::foreground, .stream = body.stream};
    if (body.store) {
      plan.store = store_;
      plan.key = key;
      plan.conversation = messages;
    }
    // Instructions hold for one response, so they are not in the conversation that is kept.
    body.prepend_instructions();

    const auto run =
        std::make_shared<Run>(std::move(plan), response_writer(body, key.id, gateway_.model_name()), exchange_.reply);
    if (body.store) {
      store_->check_capacity(run->bytes());
      store_->insert(key, run);
    }
    submit(std::move(body.request), *run);
  }

  void retrieve_response(std::string_view id) const {
    const std::shared_ptr<Run> run = find_response(id);
    const std::string stream = ascii::lower(value_of(incoming_.query, "stream").value_or("false"));
    if (stream == "false") return send(run->object());
    if (stream != "true") throw invalid("stream", fmt::format("must be true or false, but is {}", shown(stream)));
    if (run->mode() != Run::Mode::background) {
      throw invalid("stream", "only a background response can be streamed again; create it with `background`");
    }
    const std::string_view last = value_of(incoming_.query, "starting_after").value_or("-1");
    run->follow(exchange_.reply, last == "-1" ? 0 : event_number("starting_after", last) + 1);
  }

  void cancel_response(std::string_view id) const {
    const std::shared_ptr<Run> run = find_response(id);
    if (run->mode() != Run::Mode::background) {
      throw HttpError(400, "invalid_value",
                      "only a background response can be cancelled; close the connection instead");
    }
    run->cancel();
    send(run->object());
  }

  void delete_response(std::string_view id) const {
    find_response(id)->forget();
    send_deleted("response", id);
  }

  Gateway& gateway_;
  std::shared_ptr<Store> store_;
  const Exchange& exchange_;
  const Incoming& incoming_;
  bool counted_ = false;
};

}  // namespace
}  // namespace openai

OpenAiApi::OpenAiApi(Gateway& gateway, const StoreLimits& limits)
    : gateway_(gateway), store_(std::make_shared<openai::Store>(limits)) {}

void OpenAiApi::handle(const Exchange& exchange) {
  openai::Call call(gateway_, store_, exchange);
  try {
    call.route();
  } catch (const std::exception&) {
    call.count();
    throw;
  }
}

void OpenAiApi::expire(Instant now) {
  store_->expire(now);
  for (const std::shared_ptr<openai::Run>& run : store_->running()) {
    if (run->is_abandoned(now)) run->forget();
  }
}

}  // namespace ommat
