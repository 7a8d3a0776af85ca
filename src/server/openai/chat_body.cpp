#include "server/openai/chat_body.h"

#include "server/openai/shared_fields.h"

namespace ommat::openai {
namespace {

ToolCall read_tool_call(const Field& field) {
  Object entry(field);
  entry["type"].refuse_unless({R"("function")"});
  Object function(entry["function"]);
  ToolCall call{.id = entry["id"].text(), .name = function["name"].text(), .arguments = function["arguments"].text()};
  // The clients' helpers add these to the messages that they hand back.
  entry.ignore({"index", "provider_specific_fields", "extra_content"});
  function.ignore({"parsed_arguments"});
  function.finish();
  entry.finish();
  return call;
}

void read_assistant(Object& entry, Message& message) {
  for (const Field& call : entry["tool_calls"].items(kMaxTools)) message.tool_calls.push_back(read_tool_call(call));
  const Field content = entry["content"];
  const Field refusal = entry["refusal"];
  // Servers differ in the name, and clients send back what they got.
  message.reasoning = entry["reasoning_content"].text_or(entry["reasoning"].text_or(""));
  if (content || (!refusal && message.tool_calls.empty() && message.reasoning.empty())) {
    message.parts = read_content(content, Dialect::chat);
  }
  if (refusal) message.parts.emplace_back(refusal.text());
  entry["audio"].refuse_unless({});
  entry["function_call"].refuse_unless({});
  entry["images"].refuse_unless({"[]"});
  entry.ignore({"annotations", "parsed"});
  // The reasoning again, or what only the model that wrote it can read.
  entry.ignore({"thinking_blocks", "reasoning_details", "reasoning_items", "extra_content"});
}

Message read_message(const Field& field) {
  Object entry(field);
  Message message{.role = entry["role"].one_of({"system", "developer", "user", "assistant", "tool"})};
  if (message.role == "developer") message.role = "system";
  if (message.role == "assistant") {
    read_assistant(entry, message);
  } else {
    message.parts = read_content(entry["content"], Dialect::chat);
  }
  if (message.role == "tool") message.tool_call_id = entry["tool_call_id"].text();
  message.name = entry["name"].text_or("", kMaxSpeakerBytes);
  entry.ignore({"id", "cache_control", "provider_specific_fields"});
  entry.finish();
  return message;
}

// A guess at the answer, which can only make it come sooner.
std::vector<std::string> read_prediction(const Field& field) {
  if (!field) return {};
  Object prediction(field);
  std::ignore = prediction["type"].one_of({"content"});
  const Field content = prediction["content"];
  prediction.finish();
  std::string text;
  for (const Part& part : read_content(content, Dialect::chat)) {
    if (!std::holds_alternative<std::string>(part)) throw content.invalid("holds media; give only text");
    text += std::get<std::string>(part);
  }
  return {text};
}

void refuse_unsupported(Object& body) {
  for (const char* name : {"audio", "web_search_options"}) body[name].refuse_unless({});
  body["modalities"].refuse_unless({R"(["text"])"});
  body["verbosity"].refuse_unless({R"("medium")"});
  body["functions"].refuse_unless({"[]"});
  body["function_call"].refuse_unless({R"("none")", R"("auto")"});
}

}  // namespace

ChatBody read_chat_body(std::string_view text, std::string_view served_model) {
  Object body(Field::parse_body(text));
  ChatBody chat{.request = read_shared_fields(body, Dialect::chat, served_model)};
  Request& request = chat.request;
  refuse_unsupported(body);

  const Field messages = body["messages"];
  for (const Field& message : messages.items(kMaxMessages)) request.messages.push_back(read_message(message));
  if (request.messages.empty()) throw messages.invalid("holds no message; give at least one");

  request.max_tokens = read_max_tokens(body["max_tokens"]);
  if (const auto newer = read_max_tokens(body["max_completion_tokens"])) request.max_tokens = newer;
  if (const Field n = body["n"]) request.choices = static_cast<std::size_t>(n.integer(1, kMaxChoices));
  request.schema = read_format(body["response_format"], Dialect::chat);
  request.draft_texts = read_prediction(body["prediction"]);

  const Field top = body["top_logprobs"];
  if (body["logprobs"].flag_or(false)) {
    request.top_logprobs = read_top_logprobs(top);
  } else if (read_top_logprobs(top) > 0) {
    throw top.invalid("needs log-probabilities; set `logprobs` to true");
  }

  chat.stream = body["stream"].flag_or(false);
  Object options(body["stream_options"]);
  chat.include_usage = options["include_usage"].flag_or(false);
  options.ignore({"include_obfuscation"});
  options.finish();
  std::ignore = body["store"].flag_or(false);
  body.finish();
  return chat;
}

}  // namespace ommat::openai
