#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/request.h"

namespace ommat {

struct CallSyntax {};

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
};

}  // namespace ommat
