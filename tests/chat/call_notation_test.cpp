#include "chat/call_notation.h"

#include <fmt/format.h>

#include "base/utf8.h"
#include "chat/tool_templates.h"
#include "text/grammar_walk.h"

namespace ommat::testing {
namespace {

const std::string kXmlCalls = tool_template(
    "{% for c in m.tool_calls %}<tool_call>\n<function={{ c.function.name }}>\n"
    "{% for key, value in c.function.arguments.items() %}<parameter={{ key }}>\n{{ value }}\n</parameter>\n{% endfor %}"
    "</function>\n</tool_call>{% endfor %}");
const std::string kGemmaCalls = tool_template(
    "{% for c in m.tool_calls %}<|call|>call:{{ c.function.name }}{{ '{' }}"
    "{% for key, value in c.function.arguments.items() %}{{ key }}:<|\"|>{{ value }}<|\"|>{% endfor %}}<|/call|>"
    "{% endfor %}");

// As pydantic writes a model with an optional field, an enum, and a list of its own kind.
constexpr const char* kTripSchema = R"({
  "properties": {
    "to": {"type": "string", "title": "To"},
    "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": null},
    "by": {"$ref": "#/$defs/By"},
    "code": {"type": "string", "pattern": "^[A-C]{2}$"},
    "days": {"type": "integer", "minimum": 1, "maximum": 9},
    "paid": {"type": "boolean"},
    "stops": {"type": "array", "items": {"$ref": "#/$defs/Stop"}}},
  "required": ["to", "days"],
  "$defs": {
    "By": {"enum": ["bus", "bus and rail"], "type": "string"},
    "Stop": {"type": "object", "required": ["at"], "properties": {
      "at": {"type": "string"}, "next": {"anyOf": [{"$ref": "#/$defs/Stop"}, {"type": "null"}]}}}}})";

std::string xml_call(const std::string& name, const std::vector<std::pair<std::string, std::string>>& arguments) {
  std::string text = "<tool_call>\n<function=" + name + ">\n";
  for (const auto& [key, value] : arguments) text += fmt::format("<parameter={}>\n{}\n</parameter>\n", key, value);
  return text + "</function>\n</tool_call>";
}

class CallNotations : public ToolTest {
 protected:
  CallNotations() { use.tools.push_back({.name = "trip", .parameters = kTripSchema}); }

  // The text, then each call's name and arguments.
  [[nodiscard]] Json read(const std::string& source, const std::vector<TokenId>& tokens) const {
    ToolCallReader reader = format_of(source).value().reader(use);
    Json all = {""};
    const auto add = [&](const ToolCallReader::Piece& piece) {
      all[0].get_ref<std::string&>() += piece.text;
      for (const ToolCall& call : piece.calls) all.push_back({{call.name, Json::parse(call.arguments)}});
    };
    Utf8Stream utf8;
    for (const TokenId token : tokens) {
      const bool is_special = tokenizer.is_special(token);
      add(reader.push(is_special ? std::string(tokenizer.bytes(token)) : utf8.push(tokenizer.bytes(token)),
                      is_special));
    }
    add(reader.finish());
    return all;
  }

  [[nodiscard]] Grammar grammar_of(const std::string& source) const {
    return grammars.lark(format_of(source).value().grammar(use, {}).value());
  }

  [[nodiscard]] bool admitted(const std::string& source, const std::string& text) const {
    return admits(grammar_of(source), tokenizer, text, kEnd);
  }

  void expect_call(const std::string& source, const std::string& text, const char* expected) const {
    EXPECT_TRUE(admitted(source, text)) << text;
    EXPECT_EQ(read(source, tokenizer.encode(text)), Json::parse(expected)) << text;
  }

  Grammars grammars{tokenizer, {kEnd}};
};

TEST_F(CallNotations, XmlValuesAreReadByTheirSchema) {
  expect_call(kXmlCalls, "One moment.\n\n" + xml_call("get", {{"q", "42"}}) + "\n" + xml_call("get_time", {}),
              R"(["One moment.\n\n", {"get": {"q": "42"}}, {"get_time": {}}])");
  expect_call(kXmlCalls, xml_call("get", {{"q", " é\"\n</tool_call>\n"}}),
              R"(["", {"get": {"q": " é\"\n</tool_call>\n"}}])");
  expect_call(kXmlCalls,
              xml_call("trip", {{"to", ""},
                                {"note", "None"},
                                {"by", "bus and rail"},
                                {"code", R"("AB")"},
                                {"days", "3"},
                                {"paid", "True"},
                                {"stops", R"([{"at": "x"}])"}}),
              R"(["", {"trip": {"to": "", "note": null, "by": "bus and rail", "code": "AB", "days": 3, "paid": true,
                                "stops": [{"at": "x"}]}}])");
}

TEST_F(CallNotations, GemmasTextStandsBetweenQuoteTokens) {
  expect_call(kGemmaCalls, "<|call|>call:get{q:<|\"|>a:{\"b\",\n}<|\"|>}<|/call|><|call|>call:get_time{}<|/call|>",
              R"(["", {"get": {"q": "a:{\"b\",\n}"}}, {"get_time": {}}])");
  expect_call(kGemmaCalls, "<|call|>call:get{q:<|\"|>" + tokenizer.quote("<|\"|>") + "<|\"|>}<|/call|>",
              R"(["", {"get": {"q": "<|\"|>"}}])");
  expect_call(
      kGemmaCalls,
      R"(<|call|>call:trip{by:<|"|>bus<|"|>,code:"CA",days:3,note:null,paid:false,)"
      "stops:[{at:<|\"|>x<|\"|>,next:{at:<|\"|><|\"|>,next:null}},{at:<|\"|>y<|\"|>}],to:<|\"|>Oslo<|\"|>}<|/call|>",
      R"(["", {"trip": {"by": "bus", "code": "CA", "days": 3, "note": null, "paid": false,
                                "stops": [{"at": "x", "next": {"at": "", "next": null}}, {"at": "y"}], "to": "Oslo"}}])");
}

TEST_F(CallNotations, ArgumentsAreHeldToTheirSchema) {
  EXPECT_TRUE(admitted(kXmlCalls, xml_call("trip", {{"to", "x"}, {"days", "9"}})));
  EXPECT_FALSE(admitted(kXmlCalls, xml_call("trip", {{"to", "x"}, {"days", "10"}})));
  EXPECT_FALSE(admitted(kXmlCalls, xml_call("trip", {{"to", "x"}})));
  EXPECT_FALSE(admitted(kXmlCalls, xml_call("trip", {{"to", "x"}, {"by", "car"}, {"days", "1"}})));
  EXPECT_FALSE(admitted(kXmlCalls, xml_call("other", {})));
  EXPECT_TRUE(admitted(kGemmaCalls, "<|call|>call:trip{days:9,to:<|\"|>x<|\"|>}<|/call|>"));
  EXPECT_FALSE(admitted(kGemmaCalls, "<|call|>call:trip{days:10,to:<|\"|>x<|\"|>}<|/call|>"));
  EXPECT_FALSE(admitted(kGemmaCalls, "<|call|>call:trip{days:9}<|/call|>"));
  EXPECT_FALSE(admitted(kGemmaCalls, R"(<|call|>call:trip{code:"XY",days:9,to:<|"|>x<|"|>}<|/call|>)"));
}

TEST_F(CallNotations, ASchemaThatCannotBeTakenApartIsAskedForInJson) {
  use.tools = {{.name = "any", .parameters = R"({"additionalProperties": {"type": "integer"}})"}};
  expect_call(kXmlCalls, "<tool_call>\n<function=any>\n{\"a b\": 1}\n</function>\n</tool_call>",
              R"(["", {"any": {"a b": 1}}])");
  expect_call(kGemmaCalls, R"(<|call|>call:any{"a\":b": 1}<|/call|>)", R"(["", {"any": {"a\":b": 1}}])");
}

TEST_F(CallNotations, ACallThatIsCutOffIsText) {
  const std::string cut = xml_call("get", {{"q", "Oslo"}}).substr(0, 42);
  EXPECT_EQ(read(kXmlCalls, tokenizer.encode(cut)), Json({cut}));
  EXPECT_EQ(read(kGemmaCalls, tokenizer.encode("<|call|>call:get{q:<|\"|>Os")), Json({"call:get{q:Os"}));
}

TEST_F(CallNotations, EveryForcedWalkIsReadAsACall) {
  use = {.tools = {{.name = "set", .parameters = R"({"required": ["n"], "properties": {
             "a": {"enum": ["x", "xy"]}, "ab": {"type": "boolean"}, "n": {"type": "integer", "minimum": 0, "maximum": 20},
             "list": {"type": "array", "items": {"enum": [1, 12]}}}})"}},
         .choice = ToolUse::Choice::required,
         .parallel = false};
  Random random(3);
  for (const std::string& source : {kXmlCalls, kGemmaCalls}) {
    const Grammar grammar = grammar_of(source);
    for (int round = 0; round < 30; ++round) {
      const Json all = read(source, walk(grammar, tokenizer, kEnd, random));
      ASSERT_EQ(all.size(), 2) << all;
      EXPECT_LE(all[1].at("set").at("n").get<int>(), 20);
    }
  }
}

}  // namespace
}  // namespace ommat::testing
