#include "server/anthropic/api.h"

#include <memory>
#include <string>
#include <utility>

#include "base/json.h"
#include "server/anthropic/message_body.h"
#include "server/anthropic/message_writer.h"
#include "server/openai/routing.h"
#include "server/openai/run.h"
#include "server/openai/shared_fields.h"
#include "storage/url.h"

namespace ommat::anthropic {
namespace {

using openai::accepts;
using openai::Run;

// Anthropic gives the epoch for a date that is not known.
Json model_info(const std::string& name) {
  return {{"type", "model"},
          {"id", name},
          {"display_name", name},
          {"created_at", "1970-01-01T00:00:00Z"},
          {"lifecycle", "active"}};
}

Json describe_models(const Exchange& exchange, const std::string& model) {
  const std::string_view path = exchange.incoming.path;
  if (path == "/v1/models" && accepts(exchange, {"GET"})) {
    return {{"data", Json::array({model_info(model)})}, {"has_more", false}, {"first_id", model}, {"last_id", model}};
  }
  if (const auto id = openai::after(path, "/v1/models/"); id && accepts(exchange, {"GET"})) {
    openai::check_model(percent_decode(*id), model);
    return model_info(model);
  }
  throw HttpError(404, "unknown_url",
                  fmt::format("{}: is no route of this server, which of Anthropic's has /v1/messages, "
                              "/v1/messages/count_tokens and /v1/models; a client's base URL does not end in /v1",
                              openai::shown(path)));
}

// The gateway counts a request that it is given against the key. One that never gets there counts too.
MessageBody read_or_count(Gateway& gateway, const Exchange& exchange, Purpose purpose) {
  try {
    std::ignore = accepts(exchange, {"POST"});
    return read_message_body(exchange.incoming.body, gateway.model_name(), purpose);
  } catch (const std::exception&) {
    gateway.count(exchange);
    throw;
  }
}

void create_message(Gateway& gateway, const Exchange& exchange) {
  MessageBody body = read_or_count(gateway, exchange, Purpose::answer);
  const auto run = std::make_shared<Run>(Run::Plan{.stream = body.stream}, message_writer(body, gateway.model_name()),
                                         exchange.reply);
  gateway.submit(exchange, std::move(body.request), run->stop_token(), run->on_admitted());
}

void count_tokens(Gateway& gateway, const Exchange& exchange) {
  gateway.count_tokens(
      exchange, read_or_count(gateway, exchange, Purpose::count).request,
      [reply = exchange.reply](std::size_t tokens) { reply->send_json(to_text({{"input_tokens", tokens}})); });
}

}  // namespace

bool is_for_messages_api(const Incoming& head) {
  const auto is_under = [&](std::string_view route) { return openai::is_under(head.path, route); };
  // The last is what a client asks for when its base URL was given the /v1 that OpenAI's wants.
  return is_under("/v1/messages") ||
         (head.headers.contains("anthropic-version") && (is_under("/v1/models") || is_under("/v1/v1")));
}

void handle(Gateway& gateway, const Exchange& exchange) {
  if (exchange.incoming.path == "/v1/messages") return create_message(gateway, exchange);
  if (exchange.incoming.path == "/v1/messages/count_tokens") return count_tokens(gateway, exchange);
  gateway.count(exchange);
  exchange.reply->send_json(to_text(describe_models(exchange, gateway.model_name())));
}

}  // namespace ommat::anthropic
