#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "base/json_fwd.h"
#include "base/request.h"
#include "chat/tool_call_reader.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace ommat {

// How a model calls tools. Any number of threads may use it at once.
class ToolFormat {
 public:
  // Learns it by rendering probe conversations. Gives nothing if the template ignores tools, or writes calls in a form
  // that we cannot read. `special_tokens` are the template's variables, such as bos_token.
  static std::optional<ToolFormat> of(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                      const std::map<std::string, std::string>& special_tokens);

  // For a model that has none of its own: a call is the whole answer, as one JSON object.
  static ToolFormat plain() { return {CallSyntax(), /*template_writes_calls=*/false}; }

  // Lark for Grammars::lark, which covers `schema` too. Gives nothing if the answer needs no constraint.
  [[nodiscard]] std::optional<std::string> grammar(const ToolUse& use, const std::optional<std::string>& schema) const;

  [[nodiscard]] ToolCallReader reader(const ToolUse& use) const { return {syntax_, use}; }

  // Some templates describe calls to the model, but leave a message's tool_calls out. For those, this is the text to
  // add to the message's content, and for the others "". `calls` come from tool_calls_for_template().
  [[nodiscard]] std::string calls_as_content(const Json& calls) const;

 private:
  ToolFormat(CallSyntax syntax, bool template_writes_calls)
      : syntax_(std::move(syntax)), template_writes_calls_(template_writes_calls) {}

  CallSyntax syntax_;
  bool template_writes_calls_;
};

}  // namespace ommat
