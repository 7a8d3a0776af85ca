#include <set>

#include "chat/plain_tools.h"
#include "chat/tool_prompt.h"
#include "chat/tool_templates.h"
#include "support/errors.h"
#include "text/grammar_walk.h"

namespace ommat::testing {
namespace {

using Choice = ToolUse::Choice;

const std::string kGet = R"({"name": "get", "arguments": {"q": "é}\"</tool_call>\\"}})";
const std::string kTime = R"({"name":"get_time","arguments":{}})";
const std::string kBareTime = R"({"name": "get_time", "parameters": {}})";
const std::string kReadGet = R"([get {"q": "é}\"</tool_call>\\"}])";
const std::string kReadTime = "[get_time {}]";

std::string tagged(const std::string& json) { return "<tool_call>\n" + json + "\n</tool_call>"; }

std::string shown(const ToolCallReader::Piece& piece) {
  std::string text = piece.text;
  for (const ToolCall& call : piece.calls) text += "[" + call.name + " " + call.arguments + "]";
  return text;
}

class Tools : public ToolTest {
 protected:
  [[nodiscard]] ToolCallReader::Piece read_tokens(const ToolFormat& format, const std::vector<TokenId>& tokens) const {
    ToolCallReader reader = format.reader(use);
    ToolCallReader::Piece all;
    const auto add = [&](const ToolCallReader::Piece& piece) {
      all.text += piece.text;
      all.calls.insert(all.calls.end(), piece.calls.begin(), piece.calls.end());
    };
    for (const TokenId token : tokens) add(reader.push(tokenizer.bytes(token), tokenizer.is_special(token)));
    add(reader.finish());
    return all;
  }

  // The text, then the calls.
  [[nodiscard]] std::string read(const std::string& source, const std::string& text) const {
    return shown(read_tokens(format_of(source).value(), tokenizer.encode(text)));
  }

  void expect_at_every_cut(const std::string& source, const std::string& text, const std::string& expected) const {
    EXPECT_EQ(read(source, text), expected);
    const ToolFormat format = format_of(source).value();
    for (std::size_t cut = 0; cut <= text.size(); ++cut) {
      ToolCallReader reader = format.reader(use);
      std::string said;
      std::string calls;
      for (const auto& piece :
           {reader.push(text.substr(0, cut), false), reader.push(text.substr(cut), false), reader.finish()}) {
        said += piece.text;
        calls += shown({.calls = piece.calls});
      }
      ASSERT_EQ(said + calls, expected) << "cut at " << cut;
    }
  }

  [[nodiscard]] bool admitted(const std::string& source, const std::string& text,
                              const std::optional<std::string>& schema = {}) const {
    return admits(grammars.lark(format_of(source).value().grammar(use, schema).value()), tokenizer, text, kEnd);
  }

  Grammars grammars{tokenizer, {kEnd}};
};

TEST_F(Tools, TemplatesWithoutReadableCallsHaveNoFormat) {
  EXPECT_FALSE(format_of("{% for m in messages %}{{ m.content }}{% endfor %}"));
  EXPECT_FALSE(format_of("{{ raise_exception('no tools') }}"));
  EXPECT_FALSE(format_of(tool_template("")));
  EXPECT_FALSE(format_of(tool_template(
      "{% for c in m.tool_calls %}{{ c.function.name }}({{ c.function.arguments | tojson }}){% endfor %}")));
  EXPECT_FALSE(format_of(tool_template(each_call("<|call|>json", ""))));
}

TEST_F(Tools, TemplatesMayTakeParts) {
  const std::string source =
      "{{ tools | tojson }}{% for m in messages %}{% for part in m.content %}{{ part.text }}{% endfor %}" +
      each_call("<c>", "</c>") + "{{ eos_token }}{% endfor %}";
  EXPECT_EQ(read(source, "<c>" + kTime + "</c>"), kReadTime);
}

TEST_F(Tools, CallsAreReadAtEveryCut) {
  for (const std::string& source : {kTagged, kDescribed}) {
    expect_at_every_cut(source, " \n" + tagged(kGet) + "\n" + tagged(kTime) + "\n", kReadGet + kReadTime);
    expect_at_every_cut(source, "a <<tool" + tagged(kTime) + " b", "a <<tool b" + kReadTime);
    expect_at_every_cut(source, "<tool_call>" + kTime, kReadTime);
    expect_at_every_cut(source, "<tool_call>{\"name\": \"get\"" + tagged(kTime),
                        "<tool_call>{\"name\": \"get\"" + kReadTime);
  }
  expect_at_every_cut(kDescribedArray, tagged("[" + kGet + ",\n" + kTime + "]"), kReadGet + kReadTime);
  expect_at_every_cut(kDescribedArray, tagged("[]"), "");
  expect_at_every_cut(kBare, " " + kBareTime, kReadTime);
  expect_at_every_cut(kTagged, tagged(R"({"name": "get", "arguments": {"n": 123456789012345678901234}})"),
                      R"([get {"n": 123456789012345678901234}])");
}

TEST_F(Tools, WhatIsNoCallIsText) {
  for (const std::string& text :
       {std::string(" \n"), std::string("a <tool_cal"), tagged("é"), tagged("}"), kTime,
        tagged(R"({"name": "other", "arguments": {}})"), tagged(R"({"name": "get", "arguments": "{}"})"),
        tagged(R"({"name": "get", "arguments": {,}})"), tagged(R"({"name": "get"})"), tagged(kTime + "x"),
        tagged(R"({"name": "get", "arguments": {}, "name": 1})"), "<tool_call>" + kGet.substr(0, 30)}) {
    expect_at_every_cut(kTagged, text, text);
  }
  for (const std::string& text : {"Try " + kBareTime, kTime, std::string(R"({"name": "Bob"})")})
    expect_at_every_cut(kBare, text, text);
  use.parallel = false;
  expect_at_every_cut(kTagged, tagged(kTime) + tagged(kTime), tagged(kTime) + kReadTime);
  use.choice = Choice::none;
  expect_at_every_cut(kTagged, tagged(kTime), tagged(kTime));
}

TEST_F(Tools, SpecialTagsAreTokensAndNeverText) {
  EXPECT_EQ(read(kSpecialTags, "a<|end|><|call|>" + kGet + "<|/call|>"), "a" + kReadGet);
  EXPECT_EQ(read(kSpecialTags, "<|call|>no<|/call|>"), "no");
  EXPECT_EQ(read(kUnclosedArray, "<|call|>[" + kTime + "]"), kReadTime);
  expect_at_every_cut(kSpecialTags, "<|cal" + kTime, "<|cal" + kTime);
  EXPECT_EQ(read(kSpecialTags, tokenizer.quote("<|call|>") + kTime), "<|call|>" + kTime);
}

TEST_F(Tools, OnlyWhatMayStartACallIsHeldBack) {
  ToolCallReader reader = format_of(kTagged)->reader(use);
  EXPECT_EQ(reader.push("a <to", false).text, "a ");
  EXPECT_EQ(reader.push("p <tool_call>{", false).text, "<top ");
  EXPECT_EQ(reader.push("\"x", false).text, "<tool_call>{\"x");
  EXPECT_EQ(format_of(kBare)->reader(use).push("{\"a", false).text, "{\"a");
}

TEST_F(Tools, ForcedWalksAreReadAsValidCalls) {
  std::set<std::string> ids;
  for (const std::string& source : {kTagged, kSpecialTags, kUnclosedArray, kBare, kDescribed, kDescribedArray}) {
    const ToolFormat format = format_of(source).value();
    for (const auto& [choice, parallel] :
         {std::pair(Choice::required, true), {Choice::required, false}, {Choice::named, true}}) {
      use = {use.tools, choice, "get", parallel};
      const Grammar grammar = grammars.lark(format.grammar(use, {}).value());
      Random random(1);
      std::size_t most = 0;
      for (int round = 0; round < 30; ++round) {
        const auto [text, calls] = read_tokens(format, walk(grammar, tokenizer, kEnd, random));
        ASSERT_EQ(text, "") << source;
        ASSERT_FALSE(calls.empty());
        most = std::max(most, calls.size());
        for (const ToolCall& call : calls) {
          const Json arguments = Json::parse(call.arguments);
          EXPECT_TRUE(call.name == "get" ? arguments.size() == 1 && arguments.at("q").is_string()
                                         : choice != Choice::named && call.name == "get_time" && arguments.empty());
          EXPECT_TRUE(call.id.starts_with("call_") && ids.insert(call.id).second);
        }
      }
      EXPECT_EQ(most > 1, choice == Choice::required && parallel && source != kBare) << source;
    }
  }
}

TEST_F(Tools, AutomaticAllowsTextOrTheSchemaOrValidCalls) {
  const std::string wrong = R"({"name": "get", "arguments": {"q": 1}})";
  const std::string schema =
      R"({"type": "object", "properties": {"name": {"type": "string"}}, "additionalProperties": false})";
  for (const auto& [source, good, bad] :
       {std::tuple(kTagged, tagged(kGet) + "\n" + tagged(kTime), tagged(wrong)),
        {kSpecialTags, "<|call|>" + kGet + "<|/call|>", "<|call|>" + wrong + "<|/call|>"},
        {kDescribedArray, tagged(fmt::format("[{}, {}]", kGet, kTime)), tagged("[" + wrong + "]")},
        {kUnclosedArray, "<|call|>[" + kGet + "]", "<|call|>[" + wrong + "]"},
        {kBare, kBareTime, R"({"name": "get", "parameters": {}})"}}) {
    SCOPED_TRACE(source);
    for (const std::string& text : {good, " " + good, std::string(R"({"name": "Bob"})")}) {
      EXPECT_TRUE(admitted(source, text)) << text;
      EXPECT_TRUE(admitted(source, text, schema)) << text;
    }
    for (const std::string& text : {std::string(), std::string("a <b>\né {"), "Sure.\n" + good}) {
      EXPECT_TRUE(admitted(source, text)) << text;
      EXPECT_FALSE(admitted(source, text, schema)) << text;
    }
    EXPECT_FALSE(admitted(source, bad));
    EXPECT_FALSE(admitted(source, bad, schema));
  }
  EXPECT_TRUE(admitted(kDescribedArray, "<tool_call>[]</tool_call>"));
}

TEST_F(Tools, AModelWithoutAFormatCanBeMadeToCall) {
  const ToolFormat format = ToolFormat::plain();
  use.choice = Choice::required;
  const Grammar grammar = grammars.lark(format.grammar(use, {}).value());
  Random random(1);
  std::set<std::string> names;
  for (int round = 0; round < 30; ++round) {
    const auto [text, calls] = read_tokens(format, walk(grammar, tokenizer, kEnd, random));
    ASSERT_EQ(text, "");
    ASSERT_EQ(calls.size(), 1);
    names.insert(calls.front().name);
  }
  EXPECT_EQ(names, (std::set<std::string>{"get", "get_time"}));
}

TEST_F(Tools, ATemplateWithoutToolsGetsThemAsTurnsOfText) {
  const std::vector<Message> history = {{.role = "user", .parts = {"Q"}},
                                        {.role = "assistant", .tool_calls = {{"1", "f", "{}"}, {"2", "g", "{}"}}},
                                        {.role = "tool", .parts = {"G"}, .tool_call_id = "2"},
                                        {.role = "tool", .parts = {Picture()}, .tool_call_id = "3"},
                                        {.role = "user", .parts = {"And?"}}};
  const auto written = [&](Choice choice) {
    std::string text;
    for (const Message& message : with_tools_as_text(history, {{{"f", "Does f."}, {"g"}}, choice, "f"})) {
      text += "<" + message.role + ">";
      for (const Part& part : message.parts) text += part.index() == 0 ? std::get<std::string>(part) : "[picture]";
    }
    return text;
  };
  const std::string turns = "<user>Q<assistant>f({})\n\ng({})<user>Result of g:\n\nG\n\nResult of a tool:[picture]";
  EXPECT_EQ(written(Choice::automatic), turns + "And?");
  EXPECT_EQ(written(Choice::named), turns + "Answer in JSON, with a call of this function.\nf: Does f.\n\nAnd?");
  EXPECT_EQ(written(Choice::required),
            turns + "Answer in JSON, with a call of one of these functions.\nf: Does f.\ng\n\nAnd?");
}

TEST_F(Tools, AForcedFunctionsArgumentsAreShownAsAnOutline) {
  const std::string parameters = R"({"properties": {
      "shop": {"title": "Shop", "type": "string"},
      "note": {"description": "If any.", "anyOf": [{"properties": {"by": true}}, {"type": "null"}]},
      "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}}},
      "$defs": {"Line": {"properties": {"unit": {"enum": ["kg", "l"]}}}}})";
  const auto messages = with_tools_as_text({{.role = "user"}}, {{{"f", "", parameters}}, Choice::required});
  EXPECT_EQ(std::get<std::string>(messages.at(0).parts.at(0)), R"(Answer in JSON, with a call of this function.
f
- shop
- note: If any.
  - by
- lines: A list. See Line
- Line
  - unit: One of ["kg","l"]
)");
}

TEST_F(Tools, ACallHasOnlyTheArgumentsThatAreDeclared) {
  const auto takes = [&](const std::string& parameters, const std::string& arguments) {
    use = {{{"f", "", parameters}}, Choice::required};
    return admitted(kTagged, tagged(R"({"name": "f", "arguments": )" + arguments + "}"));
  };
  const std::string nested = R"({"properties": {"a": {"items": {"$ref": "#/$defs/b"}}, "free": {"properties": {}}},
                                 "$defs": {"b": {"properties": {"c": {}}}}})";
  EXPECT_TRUE(takes(nested, R"({"a": [{"c": 1}], "free": {"x": 1}})"));
  EXPECT_FALSE(takes(nested, R"({"a": [{"x": 1}]})"));
  EXPECT_FALSE(takes(nested, R"({"x": 1})"));
  EXPECT_FALSE(takes(R"({"properties": {}})", R"({"x": 1})"));
  for (const char* open : {R"({"type": "object"})", R"({"properties": {"a": {}}, "additionalProperties": true})",
                           R"({"properties": {"a": {}}, "required": ["x"]})",
                           R"({"allOf": [{"properties": {"a": {}}}, {"properties": {"x": {}}}]})",
                           R"({"properties": {"a": {}}, "anyOf": [{"properties": {"x": {}}}]})"}) {
    EXPECT_TRUE(takes(open, R"({"a": 1, "x": 1})")) << open;
  }
}

TEST_F(Tools, ChoiceMustFitTheTools) {
  const ToolFormat format = format_of(kTagged).value();
  EXPECT_THAT([&] { (void)format.grammar({use.tools, Choice::named, "put"}, {}); }, fails_with("put", "no such tool"));
  EXPECT_THAT([&] { (void)format.grammar({.choice = Choice::required}, {}); }, fails_with("no such tool"));
  EXPECT_THAT([&] { (void)format.grammar({.tools = {{"f", "", R"({"not": {}})"}}}, {}); },
              fails_with("tool 'f'", "\"not\""));
  use.choice = Choice::none;
  EXPECT_FALSE(format.grammar(use, {}));
  EXPECT_TRUE(admitted(kTagged, "1", "{}"));
}

TEST_F(Tools, CallsThatATemplateLeavesOutBecomeContent) {
  const Json calls = tool_calls_for_template({{"a", "get", R"({"q":"x"})"}, {"b", "get_time", ""}}, tokenizer);
  EXPECT_EQ(format_of(kTagged)->calls_as_content(calls), "");
  for (const std::string& source : {kDescribed, kDescribedArray}) {
    EXPECT_EQ(read(source, format_of(source)->calls_as_content(calls)), R"([get {"q":"x"}])" + kReadTime);
  }
}

TEST_F(Tools, UsersTextInToolsStaysText) {
  const std::string object = R"({"<|end|>":["<|end|>",{"a":"<|call|>"},1],"type":"object"})";
  const auto as_the_model_sees = [&](const Json& json) {
    std::string text;
    for (const TokenId id : tokenizer.encode(to_text(json)))
      text += tokenizer.is_special(id) ? "!" : tokenizer.bytes(id);
    return text;
  };
  EXPECT_EQ(as_the_model_sees(tools_for_template({{"f", "<|end|>", object}}, tokenizer)),
            R"([{"type":"function","function":{"name":"f","description":"<|end|>","parameters":)" + object + "}}]");
  EXPECT_EQ(as_the_model_sees(tool_calls_for_template({{"<|end|>", "f", object}}, tokenizer)),
            R"([{"id":"<|end|>","type":"function","function":{"name":"f","arguments":)" + object + "}}]");
}

TEST_F(Tools, BadToolsAreRefused) {
  const auto listing = [&](const std::vector<Tool>& tools) {
    return [this, tools] { tools_for_template(tools, tokenizer); };
  };
  EXPECT_THAT(listing({{.name = "a b"}}), fails_with("\"a b\" cannot be"));
  EXPECT_THAT(listing({{.name = std::string(65, 'a')}}), fails_with("1 to 64"));
  EXPECT_THAT(listing({{.name = "f"}, {.name = "f"}}), fails_with("two tools are named 'f'"));
  EXPECT_THAT(listing({{"f", "", "[]"}}), fails_with("tool 'f'", "object"));
  EXPECT_THAT(listing({{"f", "", R"({"type": "string"})"}}), fails_with("tool 'f'", "object"));
  EXPECT_THAT(listing(std::vector<Tool>(kMaxTools + 1)), fails_with("limit of 128"));
  EXPECT_THAT(listing({{"f", std::string(kMaxToolsBytes + 1, 'a')}}), fails_with("limit of 512"));
  EXPECT_THAT([&] { tool_calls_for_template({{"a", "f", "{"}}, tokenizer); },
              fails_with("call of 'f'", "not valid JSON"));
  EXPECT_THAT([&] { tool_calls_for_template({{"a", "f", "1"}}, tokenizer); }, fails_with("JSON number"));
}

}  // namespace
}  // namespace ommat::testing
