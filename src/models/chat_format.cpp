#include "models/chat_format.h"

#include <algorithm>

#include "base/json.h"
#include "storage/file.h"

namespace ommat {
namespace {

constexpr std::uint64_t kMaxTokenizerBytes = 256 * kMiB;
constexpr std::uint64_t kMaxTemplateBytes = kMiB;

Tokenizer read_tokenizer(const std::filesystem::path& file) {
  return {as_text(read_file(file, kMaxTokenizerBytes)), file.string()};
}

std::optional<ChatTemplate> read_template(const std::filesystem::path& folder) {
  if (const std::filesystem::path file = folder / "chat_template.jinja"; std::filesystem::exists(file)) {
    // Python reads text files with universal newlines, and an editor's byte-order mark is no part of a prompt.
    std::string source(as_text(read_file(file, kMaxTemplateBytes)));
    if (source.starts_with("\xEF\xBB\xBF")) source.erase(0, 3);
    for (std::size_t at = 0; (at = source.find("\r\n", at)) != std::string::npos;) source.erase(at, 1);
    return ChatTemplate(source, file.string());
  }
  for (const std::filesystem::path& file : {folder / "chat_template.json", folder / "tokenizer_config.json"}) {
    const Config config = Config::read_if_present(file);
    const Json* value = config.find("chat_template");
    if (value == nullptr) continue;
    if (value->is_string()) return ChatTemplate(config.text("chat_template"), file.string());
    for (const Json& named : *value) {
      if (named.contains("name") && named["name"] == "default" && named.value("template", Json()).is_string()) {
        return ChatTemplate(named["template"].get<std::string>(), file.string());
      }
    }
    throw config.wrong("chat_template", R"(must be a string, or a list with a template named "default")");
  }
  return std::nullopt;
}

// bos_token, eos_token and the like, which are written as strings or as objects with a "content".
std::map<std::string, std::string> special_tokens_in(const std::filesystem::path& folder) {
  std::map<std::string, std::string> tokens;
  for (const char* name : {"special_tokens_map.json", "tokenizer_config.json"}) {
    const Config config = Config::read_if_present(folder / name);
    for (const auto& [key, value] : config.json().items()) {
      const Json& spelling = value.contains("content") ? value["content"] : value;
      if (key.ends_with("_token") && spelling.is_string()) tokens[key] = spelling;
    }
  }
  return tokens;
}

// As in transformers, generation_config.json wins: the text_config of SmolVLM names a token that it never says.
std::vector<double> end_tokens_in(const ModelFiles& files) {
  for (const Config& config : {Config::read_if_present(files.folder / "generation_config.json"), files.config}) {
    if (config.has("eos_token_id")) return config.numbers("eos_token_id");
  }
  return {};
}

}  // namespace

ChatFormat::ChatFormat(const ModelFiles& files)
    : tokenizer_(read_tokenizer(files.folder / "tokenizer.json")),
      template_(read_template(files.folder)),
      special_tokens_(special_tokens_in(files.folder)) {
  for (const double id : end_tokens_in(files)) {
    if (id >= 0 && id < Config::kMaxSize) end_tokens_.push_back(static_cast<TokenId>(id));
  }
  if (const auto eos = tokenizer_.find(special_tokens_["eos_token"]); eos && end_tokens_.empty()) {
    end_tokens_.push_back(*eos);
  }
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
}

bool ChatFormat::ends_answer(TokenId token) const { return std::ranges::count(end_tokens_, token) != 0; }

std::vector<TokenId> ChatFormat::tokenize(std::span<const Message> messages,
                                          std::span<const PictureLayout> layouts) const {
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
  for (const Message& message : messages) {
    variables["messages"].push_back({{"role", tokenizer_.quote(message.role)}, {"content", content_of(message)}});
  }
  const std::string prompt = template_->render(variables);
  return tokenizer_.encode(preprocessor_ ? expand_pictures(prompt, layouts) : prompt);
}

// The templates of vision models take a list of parts, and those of text models a string.
Json ChatFormat::content_of(const Message& message) const {
  Json parts = Json::array();
  std::string joined;
  for (const Part& part : message.parts) {
    const auto* text = std::get_if<std::string>(&part);
    if (text == nullptr) {
      parts.push_back({{"type", "image"}});
    } else if (preprocessor_) {
      parts.push_back({{"type", "text"}, {"text", tokenizer_.quote(*text)}});
    } else {
      joined += (joined.empty() ? "" : "\n") + tokenizer_.quote(*text);
    }
  }
  return preprocessor_ ? parts : Json(joined);
}

// Before tokenizing, since the markup's newlines merge with their neighbours.
std::string ChatFormat::expand_pictures(std::string_view prompt, std::span<const PictureLayout> layouts) const {
  const std::string_view placeholder = preprocessor_->placeholder();
  std::string expanded;
  std::size_t found = 0;
  for (std::size_t at = 0; (at = prompt.find(placeholder)) != std::string_view::npos; ++found) {
    expanded += prompt.substr(0, at);
    if (found < layouts.size()) expanded += layouts[found].markup;
    prompt.remove_prefix(at + placeholder.size());
  }
  if (found != layouts.size()) {
    throw bad_input("the chat template wrote {} places for {} pictures; put the pictures in a user's message", found,
                    layouts.size());
  }
  return expanded += prompt;
}

}  // namespace ommat
