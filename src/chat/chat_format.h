#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/request.h"
#include "chat/thinking_format.h"
#include "chat/tool_format.h"
#include "models/family.h"
#include "text/chat_template.h"
#include "text/grammar.h"
#include "text/tokenizer.h"

namespace ommat {

// Turns messages into tokens by a checkpoint's chat template. It needs no weights, and any thread may use it.
class ChatFormat {
 public:
  explicit ChatFormat(const ModelFiles& files);

  // `layouts` has an entry for each picture or video, in order. Special tokens that users spell stay text.
  [[nodiscard]] std::vector<TokenId> tokenize(const Request& request, std::span<const MediaLayout> layouts) const;

  // What the request's schema and tools allow the answer to be, if they narrow it.
  [[nodiscard]] std::optional<Grammar> grammar_for(const Request& request) const;
  [[nodiscard]] std::optional<ToolCallReader> tool_reader(const ToolUse& use) const;

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  [[nodiscard]] bool has_template() const { return template_.has_value(); }
  // Absent for a model that does not think.
  [[nodiscard]] const std::optional<ThinkingFormat>& thinking() const { return thinking_; }
  // Such a model writes a page as DocTags, whose structure is spelled in special tokens.
  [[nodiscard]] bool is_document_model() const { return tokenizer_.find("<doctag>").has_value(); }
  [[nodiscard]] bool ends_answer(TokenId token) const;
  [[nodiscard]] const std::vector<TokenId>& end_tokens() const { return end_tokens_; }

  // Both are absent for a text model.
  [[nodiscard]] const Preprocessor* preprocessor() const { return preprocessor_.get(); }
  [[nodiscard]] std::optional<TokenId> media_token() const { return media_token_; }

 private:
  // How the answer calls tools, if it may. A model without a format of its own calls one only when it has to.
  [[nodiscard]] std::optional<ToolFormat> call_format(const ToolUse& use) const;
  [[nodiscard]] Json for_template(const Message& message) const;
  [[nodiscard]] Json content_of(const Message& message) const;
  [[nodiscard]] const char* type_of(const Part& media) const;
  [[nodiscard]] std::vector<std::string_view> placeholders_of(const Request& request) const;
  [[nodiscard]] std::string expand_media(std::string_view prompt, const Request& request,
                                         std::span<const MediaLayout> layouts) const;

  Tokenizer tokenizer_;
  std::optional<ChatTemplate> template_;
  std::optional<ChatTemplate> video_template_;         // takes its place in a request with a video
  std::map<std::string, std::string> special_tokens_;  // for the template: bos_token and the like
  std::vector<std::string> roles_without_parts_;       // whose content the template takes only as a string
  std::vector<TokenId> end_tokens_;
  Grammars grammars_;
  std::optional<ToolFormat> tools_;
  std::optional<ThinkingFormat> thinking_;
  std::unique_ptr<Preprocessor> preprocessor_;
  std::optional<TokenId> media_token_;
};

}  // namespace ommat
