#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>

#include "chat/tool_format.h"
#include "text/tiny_tokenizers.h"

namespace ommat::testing {

// A template that lists the tools, then `instructions`, and writes `calls` for a message that has some.
inline std::string tool_template(const std::string& calls, const std::string& instructions = "") {
  return "{{ tools | tojson }}" + instructions +
         "{% for m in messages %}{{ m.role + '\\n' + m.content }}{% if m.tool_calls %}" + calls +
         "{% endif %}{{ eos_token }}\n{% endfor %}{% if add_generation_prompt %}assistant\n{% endif %}";
}

inline std::string each_call(const std::string& open, const std::string& close, const std::string& key = "arguments") {
  return "{% for c in m.tool_calls %}" + open + "{{ {'name': c.function.name, '" + key +
         "': c.function.arguments} | tojson }}" + close + "{% endfor %}";
}

inline const std::string kTagged = tool_template(each_call("<tool_call>\n", "\n</tool_call>"));
inline const std::string kSpecialTags = tool_template(each_call("<|call|>", "<|/call|>"));
inline const std::string kUnclosedArray = tool_template("<|call|>[" + each_call("", "") + "]");
inline const std::string kBare = tool_template(each_call("", "", "parameters"));
inline const std::string kDescribed =
    tool_template("", R"(Say <tool_call> {"name": <n>, "arguments": <a>} </tool_call>.)");
inline const std::string kDescribedArray =
    tool_template("", "Say <tool_call>[\n{\"name\": \"f\", \"arguments\": {}},\n...\n]</tool_call>.");

class ToolTest : public ::testing::Test {
 protected:
  static constexpr TokenId kEnd = 260;

  static std::string tokenizer_file() {
    Json file = byte_level_file();
    for (const char* spelling : {"<|end|>", "<|call|>", "<|/call|>", "<|\"|>"}) add_token(file, spelling);
    for (const char* spelling : {"\":", "}}", ">\n"}) add_token(file, spelling, {{"special", false}});
    return to_text(file);
  }

  [[nodiscard]] std::optional<ToolFormat> format_of(const std::string& source) const {
    return ToolFormat::of(ChatTemplate(source, "template"), tokenizer, {{"eos_token", "<|end|>"}});
  }

  Tokenizer tokenizer{tokenizer_file(), "tokenizer.json"};
  ToolUse use{.tools = {{.name = "get", .parameters = R"({"properties": {"q": {"type": "string"}}, "required": ["q"],
                                                         "additionalProperties": false})"},
                        {.name = "get_time"}}};
};

}  // namespace ommat::testing
