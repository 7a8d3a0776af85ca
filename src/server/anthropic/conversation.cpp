#include "server/anthropic/conversation.h"

#include <fmt/format.h>
#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

#include "server/openai/media_parts.h"
#include "server/openai/shared_fields.h"

namespace ommat::anthropic {
namespace {

using openai::Field;
using openai::Names;
using openai::Object;

// Templates join a message's parts with nothing between them.
constexpr std::string_view kBreak = "\n\n";

// A picture's or a PDF's, which are told apart by their content.
Picture read_file_source(const Field& block, Object& source, const std::string& type) {
  Picture picture{.name = block.path()};
  if (type == "url") {
    picture.file = openai::read_media_url(source["url"], "image/png", picture.url);
  } else {
    std::ignore = source["media_type"].text_or("");
    picture.file = openai::read_inline_file(source["data"]);
  }
  return picture;
}

void add_caption(Message& message, const Field& text) {
  if (text) message.parts.emplace_back(text.text() + "\n");
}

void refuse_citations(Object& block) {
  Object citations(block["citations"]);
  citations["enabled"].refuse_unless({"false"});
  citations.finish();
}

bool is_blank(const Message& message) {
  return message.tool_calls.empty() && std::ranges::all_of(message.parts, [](const Part& part) {
           const auto* text = std::get_if<std::string>(&part);
           return text != nullptr && text->empty();
         });
}

class ConversationReader {
 public:
  explicit ConversationReader(MessageBody& body) : body_(body), messages_(body.request.messages) {}

  void read(const Field& system, const Field& messages) {
    Message instructions{.role = "system"};
    read_content(system, {"text"}, instructions);
    if (!is_blank(instructions)) add_turn(std::move(instructions));

    const std::vector<Field> turns = messages.items(openai::kMaxMessages);
    for (const Field& turn : turns) read_turn(turn);
    if (!messages_.empty() && messages_.back().role == "assistant") {
      if (!is_blank(messages_.back())) {
        throw turns.back().unsupported("is the assistant's, and prefill is not supported; end with a user's message");
      }
      messages_.pop_back();
    }
    if (turns.empty() || messages_.empty()) throw messages.invalid("holds no message; give at least one");
  }

 private:
  void read_turn(const Field& field) {
    Object entry(field);
    Message message{.role = entry["role"].one_of({"user", "assistant", "system"})};
    const Field content = entry["content"];
    if (!content.is_array()) std::ignore = content.text();
    const std::size_t before = messages_.size();
    if (message.role == "user") {
      read_content(content, {"text", "image", "document", "search_result", "tool_result"}, message);
    } else if (message.role == "assistant") {
      read_content(content, {"text", "thinking", "redacted_thinking", "tool_use"}, message);
    } else {
      read_content(content, {"text"}, message);
    }
    entry.finish();
    const bool has_only_results = message.parts.empty() && messages_.size() > before;
    if (!has_only_results) add_turn(std::move(message));
  }

  // Neighbouring turns of one role are one turn.
  void add_turn(Message message) {
    if (messages_.empty() || messages_.back().role != message.role) return messages_.push_back(std::move(message));
    Message& turn = messages_.back();
    if (!turn.parts.empty() && !message.parts.empty()) turn.parts.emplace_back(std::string(kBreak));
    turn.parts.insert(turn.parts.end(), message.parts.begin(), message.parts.end());
    turn.tool_calls.insert(turn.tool_calls.end(), message.tool_calls.begin(), message.tool_calls.end());
    turn.reasoning += message.reasoning;
  }

  // A string, or blocks of the given types.
  void read_content(const Field& content, Names types, Message& message) {
    if (content.is_text()) return message.parts.push_back(content.text());
    for (const Field& field : content.items()) {
      Object block(field);
      read_block(field, block, block["type"].one_of(types), message);
      if (block["cache_control"]) body_.asks_for_caching = true;
      block.finish();
    }
  }

  void read_block(const Field& field, Object& block, const std::string& type, Message& message) {
    if (type == "text") {
      message.parts.emplace_back(block["text"].text());
      block.ignore({"citations", "parsed_output"});
    } else if (type == "image") {
      read_image(field, block, message);
    } else if (type == "document") {
      read_document(field, block, message);
    } else if (type == "search_result") {
      refuse_citations(block);
      add_caption(message, block["title"]);
      add_caption(message, block["source"]);
      read_content(block["content"], {"text"}, message);
      message.parts.emplace_back(std::string(kBreak));
    } else if (type == "thinking") {
      message.reasoning += block["thinking"].text_or("");
      block.ignore({"signature"});
    } else if (type == "redacted_thinking") {
      block.ignore({"data"});  // only the model that wrote it can read it
    } else if (type == "tool_use") {
      message.tool_calls.push_back(
          {.id = block["id"].text(), .name = block["name"].text(), .arguments = block["input"].object_json()});
      block.ignore({"caller", "provider_specific_fields"});
    } else {
      read_result(block);
    }
  }

  static void read_image(const Field& field, Object& block, Message& message) {
    Object source(block["source"]);
    message.parts.emplace_back(read_file_source(field, source, source["type"].one_of({"base64", "url"})));
    source.finish();
    block["transformations"].refuse_unless({"{}", R"({"oversized_image":"downsize"})"});
  }

  void read_document(const Field& field, Object& block, Message& message) {
    refuse_citations(block);
    add_caption(message, block["title"]);
    add_caption(message, block["context"]);
    Object source(block["source"]);
    const std::string type = source["type"].one_of({"base64", "url", "text", "content"});
    if (type == "text") {
      source.ignore({"media_type"});
      message.parts.emplace_back(source["data"].text() + std::string(kBreak));
    } else if (type == "content") {
      read_content(source["content"], {"text", "image"}, message);
      message.parts.emplace_back(std::string(kBreak));
    } else {
      message.parts.emplace_back(read_file_source(field, source, type));
    }
    source.finish();
  }

  void read_result(Object& block) {
    Message result{.role = "tool", .tool_call_id = block["tool_use_id"].text()};
    const bool failed = block["status"].one_of({"completed", "failed"}, "completed") == "failed";
    if (block["is_error"].flag_or(failed)) result.parts.emplace_back("Error: ");
    read_content(block["content"], {"text", "image", "document", "search_result"}, result);
    messages_.push_back(std::move(result));
  }

  MessageBody& body_;
  std::vector<Message>& messages_;
};

}  // namespace

void read_conversation(const Field& system, const Field& messages, MessageBody& body) {
  ConversationReader(body).read(system, messages);
}

}  // namespace ommat::anthropic
