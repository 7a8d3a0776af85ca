#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/request.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace ommat {

inline constexpr std::size_t kDefaultMaxThinkingTokens = 1024;

// The request's own cap on reasoning, or else that of its effort.
std::size_t max_thinking_tokens(const Thinking& thinking);

// How a thinking model marks its reasoning. Any number of threads may use it at once.
class ThinkingFormat {
 public:
  // Reasoning is written as: open, header, the text, trailer, close, gap. The answer follows.
  struct Tags {
    std::string_view open;
    std::string_view header;
    std::string_view trailer;
    std::string_view close;
    std::string_view gap;
  };

  // Learns it by rendering a prompt with `enable_thinking` on and off. Gives nothing for a model that does not think.
  // `tokenizer` outlives it.
  static std::optional<ThinkingFormat> of(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                          const std::map<std::string, std::string>& special_tokens);

  // By default only for a model whose template has no switch, since that was never trained to answer at once.
  [[nodiscard]] bool is_on(const Request& request) const { return request.thinking.enabled.value_or(!has_switch_); }

  // What a rendered prompt lacks: the end of reasoning that is not wanted, or the start of what cannot be left to the
  // model to start.
  [[nodiscard]] std::string prompt_suffix(std::string_view prompt, const Request& request) const;
  [[nodiscard]] bool ends_inside_reasoning(std::span<const TokenId> prompt) const;

  [[nodiscard]] std::string_view close_text() const { return tags_.close; }
  // Absent where a tag is no single token.
  [[nodiscard]] std::optional<TokenId> open_token() const { return tokenizer_->find(tags_.open); }
  [[nodiscard]] std::optional<TokenId> close_token() const { return tokenizer_->find(tags_.close); }

  // What stands before the reasoning's text; after it; and after its closing tag alone.
  [[nodiscard]] const std::vector<TokenId>& opening() const { return opening_; }
  [[nodiscard]] const std::vector<TokenId>& closing() const { return closing_; }
  [[nodiscard]] const std::vector<TokenId>& gap() const { return gap_; }
  // The most that the tags add to a reasoning's tokens.
  [[nodiscard]] std::size_t tag_tokens() const { return opening_.size() + closing_.size(); }

 private:
  ThinkingFormat(const Tags& tags, bool has_switch, const Tokenizer& tokenizer);

  Tags tags_;
  bool has_switch_;
  const Tokenizer* tokenizer_;
  std::vector<TokenId> opening_;
  std::vector<TokenId> closing_;
  std::vector<TokenId> gap_;
};

}  // namespace ommat
