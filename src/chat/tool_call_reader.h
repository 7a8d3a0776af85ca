#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/request.h"
#include "base/token.h"
#include "chat/call_notation.h"

namespace ommat {

// How a model writes calls: `open`, then {"name": ..., "<arguments_key>": {...}} or an array of these, then `close`.
// In another notation, one call stands between the tags.
struct CallSyntax {
  struct Tag {
    std::string text;                // may be empty
    std::optional<TokenId> special;  // a special token's look-alike in plain text is no tag
  };

  // With no opening tag, a call can only be the start of an answer.
  [[nodiscard]] bool is_bare() const { return open.text.empty(); }

  Tag open;
  Tag close;
  bool array = false;
  std::string arguments_key = "arguments";
  CallNotation notation = CallNotation::json;
  Tag quote;  // of Gemma's notation
};

// Tells one answer's tool calls from its text. The result does not depend on how the text is cut.
class ToolCallReader {
 public:
  struct Piece {
    std::string text;
    std::vector<ToolCall> calls;
  };

  ToolCallReader(CallSyntax syntax, const ToolUse& use);

  // Takes a token's text, or a special token's spelling, which never reaches the answer's text.
  Piece push(std::string_view text, bool is_special_token);

  // Gives what was held back.
  Piece finish();

 private:
  enum class State { text, json, closing, other_notation };

  // What has come since an opening tag.
  struct Candidate {
    std::string body;
    std::string head;  // its start without whitespace, until that has named a tool
    bool named = false;
    int depth = 0;
    bool quoted = false;
    bool escaped = false;
    std::vector<std::string> arguments;  // as the model wrote them, since parsing would round long numbers
    std::size_t closed = 0;              // bytes of the closing tag
  };

  void read(char c);
  void read_special(std::string_view spelling);
  void read_text(char c);
  void open_call();
  // Says whether what has come, but for so many bytes of a closing tag, was a whole call.
  bool end_other_notation(std::size_t tag_bytes);
  // These two say whether `c` can belong to a call.
  bool read_json(char c);
  bool read_closing(char c);
  bool extend_head(char c);

  [[nodiscard]] std::optional<std::vector<ToolCall>> parse_candidate() const;
  void end_candidate();
  void add_calls(const std::vector<ToolCall>& calls);
  void give_up();
  void say(std::string_view text);

  CallSyntax syntax_;
  std::vector<Tool> tools_;         // that may be called
  std::vector<std::string> heads_;  // how a call of each starts
  bool parallel_;

  State state_ = State::text;
  Candidate candidate_;
  std::string held_;        // the text that a candidate, or the start of a tag, stands for if it is no call
  std::string whitespace_;  // held back too, since those beside calls are only their layout
  bool amid_text_ = false;  // text has come since the start or the last call
  std::size_t called_ = 0;
  Piece ready_;
};

// The tools that `use` lets the model call.
std::vector<const Tool*> callable_tools(const ToolUse& use);

}  // namespace ommat
