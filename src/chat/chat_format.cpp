#include "chat/chat_format.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/json.h"
#include "base/option.h"
#include "chat/kept_messages.h"
#include "chat/plain_tools.h"
#include "chat/probe.h"
#include "chat/tokenizer_files.h"
#include "chat/tool_prompt.h"

namespace ommat {
namespace {

constexpr std::uint64_t kMaxTemplateBytes = kMiB;

std::optional<ChatTemplate> read_template(const std::filesystem::path& folder) {
  if (const std::filesystem::path file = folder / "chat_template.jinja"; std::filesystem::exists(file)) {
    // Python reads text files with universal newlines, and an editor's byte-order mark is no part of a prompt.
    const Bytes source = read_file(file, kMaxTemplateBytes);
    return ChatTemplate(ascii::replace_all(without_bom(as_text(source)), "\r\n", "\n"), file.string());
  }
  for (const std::filesystem::path& file : {folder / "chat_template.json", folder / "tokenizer_config.json"}) {
    const Config config = Config::read_if_present(file);
    const Json* value = config.find("chat_template");
    if (value == nullptr) continue;
    if (value->is_string()) return ChatTemplate(config.text("chat_template"), file.string());
    for (const Json& named : *value) {
      if (json_at(named, "name") == "default" && json_at(named, "template").is_string()) {
        return ChatTemplate(named["template"].get<std::string>(), file.string());
      }
    }
    throw config.wrong("chat_template", R"(must be a string, or a list with a template named "default")");
  }
  return std::nullopt;
}

// As in transformers, generation_config.json wins: the text_config of SmolVLM names a token that it never generates.
std::vector<TokenId> end_tokens_in(const ModelFiles& files, std::optional<TokenId> tokenizers_own) {
  std::vector<TokenId> tokens;
  for (const Config& config : {Config::read_if_present(files.folder / "generation_config.json"), files.config}) {
    for (const double id : config.numbers("eos_token_id")) {
      if (id >= 0 && id < Config::kMaxSize && std::ranges::count(tokens, static_cast<TokenId>(id)) == 0)
        tokens.push_back(static_cast<TokenId>(id));
    }
    if (!tokens.empty()) return tokens;
  }
  if (tokenizers_own) tokens.push_back(*tokenizers_own);
  return tokens;
}

std::size_t count_occurrences(std::string_view prompt, std::string_view placeholder) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = prompt.find(placeholder, at)) != std::string_view::npos; ++count)
    at += placeholder.size();
  return count;
}

// Given a list of parts for this role, some vision models' templates fail, drop it, or print it as a list.
bool wants_a_string(const ChatTemplate& chat_template, const Json& variables, std::string_view role) {
  Json question = probe_message("user", "Probe question", /*as_parts=*/true);
  question["content"][0]["unread_key"] = true;
  const auto shows_only_text = [&](bool as_parts) {
    Json probe = probe_message(role, "Probe text", as_parts);
    if (as_parts) probe["content"][0]["unread_key"] = true;
    const std::string prompt = role == "system" ? render_probe(chat_template, variables, {probe, question})
                                                : render_probe(chat_template, variables, {question, probe});
    return count_occurrences(prompt, "Probe text") != 0 && count_occurrences(prompt, "unread_key") == 0;
  };
  return !shows_only_text(/*as_parts=*/true) && shows_only_text(/*as_parts=*/false);
}

bool shows_video(const Message& message) {
  return std::ranges::any_of(message.parts, [](const Part& part) { return std::holds_alternative<Video>(part); });
}

}  // namespace

ChatFormat::ChatFormat(const ModelFiles& files)
    : tokenizer_(read_tokenizer(files.folder / "tokenizer.json")),
      template_(read_template(files.folder)),
      special_tokens_(special_tokens_in(files.folder)),
      end_tokens_(end_tokens_in(files, tokenizer_.find(special_tokens_["eos_token"]))),
      grammars_(tokenizer_, end_tokens_),
      tools_(template_ ? ToolFormat::of(*template_, tokenizer_, special_tokens_) : std::nullopt),
      thinking_(template_ ? ThinkingFormat::of(*template_, tokenizer_, special_tokens_) : std::nullopt) {
  if (files.family.load_preprocessor == nullptr) return;

  preprocessor_ = files.family.load_preprocessor(files);
  media_token_ = tokenizer_.find(preprocessor_->media_token());
  if (!media_token_ || !tokenizer_.is_special(*media_token_)) {
    throw bad_input("{}: tokenizer.json has no special token {}; is it this model's own?", files.folder.string(),
                    preprocessor_->media_token());
  }
  if (!template_) {
    throw bad_input("{}: has no chat template, so pictures have no place in a prompt; use the model's Instruct version",
                    files.folder.string());
  }
  if (const std::optional<std::string_view> source = preprocessor_->video_template()) {
    video_template_.emplace(*source, "the model's template for video");
  }
  for (const char* role : {"system", "assistant", "tool"}) {
    if (wants_a_string(*template_, special_tokens_, role)) roles_without_parts_.emplace_back(role);
  }
}

bool ChatFormat::ends_answer(TokenId token) const { return std::ranges::count(end_tokens_, token) != 0; }

std::optional<ToolFormat> ChatFormat::call_format(const ToolUse& use) const {
  if (use.tools.empty() || use.choice == ToolUse::Choice::none) return std::nullopt;
  return tools_ || !must_call(use) ? tools_ : ToolFormat::plain();
}

std::optional<Grammar> ChatFormat::grammar_for(const Request& request) const {
  if (const std::optional<ToolFormat> format = call_format(request.tool_use)) {
    const std::optional<std::string> source = format->grammar(request.tool_use, request.schema);
    return source ? std::optional(grammars_.lark(*source)) : std::nullopt;
  }
  return request.schema ? std::optional(grammars_.json_schema(*request.schema)) : std::nullopt;
}

std::optional<ToolCallReader> ChatFormat::tool_reader(const ToolUse& use) const {
  const std::optional<ToolFormat> format = call_format(use);
  return format ? std::optional(format->reader(use)) : std::nullopt;
}

std::vector<TokenId> ChatFormat::tokenize(const Request& request, std::span<const MediaLayout> layouts) const {
  const std::vector<Message> messages =
      tools_ ? request.messages : with_tools_as_text(request.messages, request.tool_use);
  if (!template_) {
    // A base model continues the text.
    std::string text;
    for (const Message& message : messages)
      text += (text.empty() ? "" : "\n\n") + content_of(message).get<std::string>();
    std::vector<TokenId> tokens = tokenizer_.leading_tokens();
    std::ranges::copy(tokenizer_.encode(text), std::back_inserter(tokens));
    return tokens;
  }
  Json variables = special_tokens_;
  variables["add_generation_prompt"] = true;
  if (thinking_) variables["enable_thinking"] = thinking_->is_on(request);
  if (tools_ && !request.tool_use.tools.empty())
    variables["tools"] = tools_for_template(request.tool_use.tools, tokenizer_);
  const ChatTemplate& chosen =
      video_template_ && std::ranges::any_of(messages, shows_video) ? *video_template_ : *template_;
  const auto render = [&](const std::vector<Message>& conversation) {
    variables["messages"] = Json::array();
    for (const Message& message : conversation) variables["messages"].push_back(for_template(message));
    return chosen.render(variables);
  };
  std::string prompt = render(with_every_message_kept(messages, render));
  if (thinking_) prompt += thinking_->prompt_suffix(prompt, request);
  return tokenizer_.encode(preprocessor_ ? expand_media(prompt, request, layouts) : prompt);
}

Json ChatFormat::for_template(const Message& message) const {
  // Quoting would hide "tool", as a piece of Gemma's <|tool_call>, from a template that compares roles.
  constexpr std::array kRoles = {"system", "user", "assistant", "tool"};
  const bool is_known = std::ranges::count(kRoles, message.role) > 0;
  Json json = {{"role", is_known ? message.role : tokenizer_.quote(message.role)}, {"content", content_of(message)}};
  if (!message.tool_call_id.empty()) json["tool_call_id"] = tokenizer_.quote(message.tool_call_id);
  if (!message.name.empty()) json["name"] = tokenizer_.quote(message.name);
  if (!message.reasoning.empty()) json["reasoning_content"] = tokenizer_.quote(message.reasoning);
  if (!tools_ || message.tool_calls.empty()) return json;

  json["tool_calls"] = tool_calls_for_template(message.tool_calls, tokenizer_);
  const std::string calls = tools_->calls_as_content(json["tool_calls"]);
  if (Json& content = json["content"]; content.is_string()) {
    content.get_ref<std::string&>() += calls;
  } else if (!calls.empty()) {
    content.push_back({{"type", "text"}, {"text", calls}});
  } else if (content.size() == 1 && content[0].value("text", "media").empty()) {
    content.clear();  // Gemma's template ends the turn after a call that has any content
  }
  return json;
}

// The templates of vision models take a list of parts, and those of text models a string.
Json ChatFormat::content_of(const Message& message) const {
  Json parts = Json::array();
  std::string joined;
  std::vector<Part> all = message.parts;
  if (all.empty()) all.emplace_back("");
  const auto is_text = [](const Part& part) { return std::holds_alternative<std::string>(part); };
  const bool is_list = preprocessor_ && (std::ranges::count(roles_without_parts_, message.role) == 0 ||
                                         !std::ranges::all_of(all, is_text));
  for (const Part& part : all) {
    const auto* text = std::get_if<std::string>(&part);
    if (text == nullptr) {
      parts.push_back({{"type", type_of(part)}});
    } else if (is_list) {
      parts.push_back({{"type", "text"}, {"text", tokenizer_.quote(*text)}});
    } else {
      joined += (joined.empty() ? "" : "\n") + tokenizer_.quote(*text);
    }
  }
  return is_list ? parts : Json(joined);
}

// A model that has no placeholder for video gets the frames where a picture would stand.
const char* ChatFormat::type_of(const Part& media) const {
  if (std::holds_alternative<Audio>(media)) {
    throw bad_input("{}: this model cannot hear; use {} with one that can", std::get<Audio>(media).name,
                    option::kUpstream);
  }
  if (!std::holds_alternative<Video>(media) || !preprocessor_) return "image";
  return video_template_ || preprocessor_->video_placeholder() != preprocessor_->placeholder() ? "video" : "image";
}

std::vector<std::string_view> ChatFormat::placeholders_of(const Request& request) const {
  std::vector<std::string_view> placeholders;
  for (const Message& message : request.messages) {
    for (const Part& part : message.parts) {
      if (std::holds_alternative<Picture>(part) || std::holds_alternative<Pixels>(part)) {
        placeholders.push_back(preprocessor_->placeholder());
      }
      if (std::holds_alternative<Video>(part)) placeholders.push_back(preprocessor_->video_placeholder());
    }
  }
  return placeholders;
}

// Before tokenizing, since the markup's newlines merge with their neighbours. Placeholders hold special tokens, so
// users' text cannot spell one.
std::string ChatFormat::expand_media(std::string_view prompt, const Request& request,
                                     std::span<const MediaLayout> layouts) const {
  const std::vector<std::string_view> placeholders = placeholders_of(request);
  if (layouts.size() != placeholders.size()) {
    throw failure("{} pictures and videos came with {} layouts", placeholders.size(), layouts.size());
  }
  const std::string_view for_video = preprocessor_->video_placeholder();
  std::size_t found = count_occurrences(prompt, preprocessor_->placeholder());
  if (!for_video.empty() && for_video != preprocessor_->placeholder()) found += count_occurrences(prompt, for_video);
  if (found != layouts.size()) {
    throw bad_input("the chat template wrote {} places for {} pictures and videos; put them in a user's message", found,
                    layouts.size());
  }
  std::string expanded;
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    const std::size_t at = prompt.find(placeholders[i]);
    if (at == std::string_view::npos) {
      throw bad_input("the chat template changes the order of pictures and videos; give only one kind in a message");
    }
    (expanded += prompt.substr(0, at)) += layouts[i].markup;
    prompt.remove_prefix(at + placeholders[i].size());
  }
  return expanded += prompt;
}

}  // namespace ommat
