#include "server/openai/input_items.h"

#include <fmt/format.h>
#include <string>
#include <utility>

#include "policy/request_check.h"
#include "server/openai/shared_fields.h"

namespace ommat::openai {
namespace {

// The whole text if the item has it, or else its summary.
std::string read_reasoning_item(Object& item) {
  const auto text_of = [](const Field& parts) {
    std::string text;
    for (const Field& part : parts.items()) text += (text.empty() ? "" : "\n\n") + Object(part)["text"].text();
    return text;
  };
  const std::string content = text_of(item["content"]);
  const std::string summary = text_of(item["summary"]);
  item.ignore({"encrypted_content"});  // only the model that wrote it can read it
  return content.empty() ? summary : content;
}

Message read_item(Object& item, const Field& type_field) {
  const std::string type = type_field.text_or("message");
  if (type == "message") {
    const std::string role = item["role"].one_of({"system", "developer", "user", "assistant"});
    item.ignore({"phase"});
    return {.role = role == "developer" ? "system" : role,
            .parts = read_content(item["content"], Dialect::responses),
            .name = item["name"].text_or("", kMaxSpeakerBytes)};
  }
  if (type == "reasoning") return {.role = "assistant", .reasoning = read_reasoning_item(item)};
  if (type == "function_call") {
    item.ignore({"parsed_arguments", "caller"});
    return {.role = "assistant",
            .tool_calls = {
                {.id = item["call_id"].text(), .name = item["name"].text(), .arguments = item["arguments"].text()}}};
  }
  if (type == "function_call_output") {
    item.ignore({"name", "caller"});
    return {.role = "tool",
            .parts = read_content(item["output"], Dialect::responses),
            .tool_call_id = item["call_id"].text()};
  }
  throw type_field.unsupported(fmt::format(
      R"({} is not supported; use "message", "reasoning", "function_call", "function_call_output" or "item_reference")",
      shown(type)));
}

Message read_reference(const Field& id, const FindItem& find_item) {
  if (!find_item) throw id.invalid("has no place in a batch; send the item itself");
  if (std::optional<Message> item = find_item(id.text())) return std::move(*item);
  throw HttpError(
      404, "item_not_found",
      fmt::format("{}: the item {} is not stored for this key; it may have expired, so send the item itself", id.path(),
                  shown(id.text())),
      id.path());
}

// A template wants an assistant's reasoning, words and calls as one turn.
void add_item(std::vector<Message>& messages, Message item) {
  const bool is_assistants = item.role == "assistant" && !messages.empty() && messages.back().role == "assistant";
  const bool follows_reasoning = is_assistants && messages.back().parts.empty() && messages.back().tool_calls.empty();
  if (follows_reasoning) {
    item.reasoning.insert(0, messages.back().reasoning);
    messages.back() = std::move(item);
  } else if (is_assistants && !item.tool_calls.empty()) {
    messages.back().tool_calls.push_back(std::move(item.tool_calls.front()));
  } else {
    messages.push_back(std::move(item));
  }
}

}  // namespace

std::vector<Message> read_input(const Field& input, const FindItem& find_item) {
  if (input.is_text()) return {{.role = "user", .parts = {input.text()}}};
  std::vector<Message> messages;
  std::size_t referred_bytes = 0;  // the limit on a body's size does not bound these
  for (const Field& field : input.items(kMaxMessages)) {
    Object item(field);
    const Field type = item["type"];
    const Field id = item["id"];
    const bool is_reference = type ? type.text() == "item_reference" : id && !item["role"];
    Message message = is_reference ? read_reference(id, find_item) : read_item(item, type);
    if (is_reference) referred_bytes += text_bytes({.messages = {message}});
    if (referred_bytes > kMaxPromptBytes) {
      throw field.invalid(
          fmt::format("takes the items that are referred to past {}; refer to fewer", format_size(kMaxPromptBytes)));
    }
    item.ignore({"status", "provider_specific_fields"});
    item.finish();
    add_item(messages, std::move(message));
  }
  return messages;
}

}  // namespace ommat::openai
