#include "text/grammar.h"

#include <algorithm>
#include <set>
#include <thread>

#include "support/errors.h"
#include "text/grammar_walk.h"
#include "text/tiny_tokenizers.h"

namespace ommat::testing {
namespace {

using ::testing::ElementsAre;

constexpr TokenId kEnd = 260;
constexpr TokenId kOtherEnd = 261;
constexpr TokenId kSpecial = 262;

std::string tokenizer_file() {
  Json file = byte_level_file();
  for (const char* spelling : {"<end>", "<stop>", "<special>"}) add_token(file, spelling);
  // Tokens that span several parts of a JSON text.
  for (const char* spelling : {"\":", "\", \"", "{\"", "\"}", "]}", "12"})
    add_token(file, spelling, {{"special", false}});
  return to_text(file);
}

// A validator for the keywords that these tests use.
bool satisfies(const Json& value, const Json& schema, const Json& root) {
  const auto fits = [&](const Json& other) { return satisfies(value, other, root); };
  if (schema.contains("$ref")) return fits(root.at(Json::json_pointer(schema["$ref"].get<std::string>().substr(1))));
  if (schema.contains("anyOf")) return std::ranges::any_of(schema["anyOf"], fits);
  if (schema.contains("enum")) return std::ranges::count(schema["enum"], value) != 0;
  if (schema["type"] == "integer")
    return value.is_number_integer() && value >= schema["minimum"] && value <= schema["maximum"];
  if (schema["type"] != value.type_name()) return false;
  if (value.is_number()) return value >= schema["minimum"] && value <= schema["maximum"];
  if (value.is_string()) {
    const auto length = std::ranges::count_if(value.get<std::string>(), [](char c) { return (c & 0xC0) != 0x80; });
    return length >= schema.value("minLength", 0) && length <= schema.value("maxLength", length);
  }
  if (value.is_array()) {
    return value.size() >= schema.value("minItems", 0U) && value.size() <= schema["maxItems"] &&
           std::ranges::all_of(value, [&](const Json& item) { return satisfies(item, schema["items"], root); });
  }
  if (!value.is_object()) return true;
  // Only known properties, in the schema's order.
  auto next = value.begin();
  for (const auto& [key, property] : schema["properties"].items()) {
    const bool present = next != value.end() && next.key() == key;
    if (present ? !satisfies(*next++, property, root) : std::ranges::count(schema["required"], Json(key)) != 0)
      return false;
  }
  return next == value.end();
}

class GrammarTest : public ::testing::Test {
 protected:
  [[nodiscard]] bool admitted(std::string_view schema, std::string_view text) const {
    return admits(grammars.json_schema(schema), tokenizer, text, kEnd);
  }
  [[nodiscard]] auto compiling(const std::string& schema) const {
    return [this, schema] { (void)grammars.json_schema(schema); };
  }
  [[nodiscard]] std::string walked(const Grammar& grammar, std::uint64_t seed) const {
    Random random(seed);
    std::string text;
    for (const TokenId token : walk(grammar, tokenizer, kEnd, random))
      text += token == kOtherEnd ? "" : tokenizer.bytes(token);
    return text;
  }

  Tokenizer tokenizer{tokenizer_file(), "tokenizer.json"};
  Grammars grammars{tokenizer, {kEnd, kOtherEnd}};
};

TEST_F(GrammarTest, RandomWalksSatisfyTheSchema) {
  for (
      const char* text :
      {R"({"type": "integer", "minimum": -17, "maximum": 230})",
       R"({"type": "number", "minimum": 0.5, "maximum": 12.25})",
       R"({"type": "string", "minLength": 2, "maxLength": 5})",
       R"({"enum": ["é\n", 1, 12, null, true, "<end>", "<special>", [1, 2], {"a": "b"}]})",
       R"({"type": "array", "minItems": 1, "maxItems": 3, "items": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}})",
       R"({"type": "object", "additionalProperties": false, "required": ["z", "a"],
               "properties": {"z": {"type": "string"}, "m": {"type": "boolean"}, "a": {"$ref": "#/$defs/tree"}},
               "$defs": {"tree": {"type": "array", "maxItems": 2, "items": {"$ref": "#/$defs/tree"}}}})"}) {
    const Json schema = Json::parse(text);
    const Grammar grammar = grammars.json_schema(text);
    std::set<std::string> answers;
    for (std::uint64_t seed = 0; seed < 200; ++seed) {
      const std::string answer = walked(grammar, seed);
      ASSERT_TRUE(satisfies(Json::parse(answer), schema, schema)) << answer << " for " << text;
      answers.insert(answer);
    }
    EXPECT_GE(answers.size(), 10) << text;
  }
}

TEST_F(GrammarTest, KnowsWhatIsForcedAndGuessesAtSpaces) {
  const Grammar grammar = grammars.json_schema(R"({"type": "object", "additionalProperties": false,
      "required": ["shop", "paid", "é", "total"],
      "properties": {"shop": {"type": "string"}, "paid": {"type": "boolean"}, "é": {"enum": ["cash", "card"]},
                     "total": {"type": "integer"}, "tip": {"type": "integer"}}})");
  const auto forced_after = [&](std::string_view text) {
    const auto constraint = grammar.start();
    for (const unsigned char byte : text) constraint->accept(byte);
    const std::vector<TokenId> before = allowed_by(*constraint, tokenizer.size());
    std::string forced;
    for (const TokenId token : constraint->forced()) forced.append(tokenizer.bytes(token)).append("|");
    EXPECT_EQ(allowed_by(*constraint, tokenizer.size()), before);
    return forced;
  };
  EXPECT_EQ(forced_after(""), "");
  EXPECT_EQ(forced_after("{"), R"("|s|h|o|p|":| |"|)");
  EXPECT_EQ(forced_after(R"({"shop": "a,)"), "");
  EXPECT_EQ(forced_after(R"({"shop": "a")"), R"(,| |"|p|a|i|d|":| |)");
  EXPECT_EQ(forced_after(R"({"shop":"a, b","pai)"), R"(d|":|)");
  EXPECT_EQ(forced_after(R"({"shop": "a","paid": t)"), "r|u|e|,|\"|\xC3|\xA9|\":| |\"|c|a|");
  EXPECT_EQ(forced_after("{\"shop\":\"a\",\"paid\":true,\"\xC3"), "");
  EXPECT_EQ(forced_after(R"({"shop":"a","paid":true,"é":"cash","total":1)"), "");
  EXPECT_EQ(forced_after(R"({"shop":"a","paid":true,"é":"cash","total":1})"), "");
}

TEST_F(GrammarTest, LooksOnlySoFarAheadInEndlessForcedText) {
  const auto constraint = grammars.json_schema(R"({"type": "string", "pattern": "^a{100000}$"})").start();
  constraint->accept('"');
  EXPECT_EQ(constraint->forced(), std::vector<TokenId>(64, 'a'));
}

TEST_F(GrammarTest, EndsExactlyWhenTheTextIsComplete) {
  const auto constraint = grammars.json_schema(R"({"enum": [3, 34]})").start();
  EXPECT_THAT(allowed_by(*constraint, tokenizer.size()), ElementsAre(' ', '3'));
  constraint->accept('3');
  EXPECT_THAT(allowed_by(*constraint, tokenizer.size()), ElementsAre('4', kEnd, kOtherEnd));
  constraint->accept('4');
  EXPECT_THAT(allowed_by(*constraint, tokenizer.size()), ElementsAre(kEnd, kOtherEnd));
  constraint->accept(kEnd);
  EXPECT_THAT(allowed_by(*constraint, tokenizer.size() + 100), ElementsAre(kEnd, kOtherEnd));
  EXPECT_THAT(allowed_by(*constraint, kOtherEnd), ElementsAre(kEnd));
}

TEST_F(GrammarTest, LeavesAllowedLogitsAsTheyAre) {
  std::vector<float> logits(tokenizer.size(), 1.5F);
  grammars.lark(R"(start: "a"?)").start()->mask(logits);
  EXPECT_EQ(std::ranges::count(logits, 1.5F), 3);
  EXPECT_EQ(logits['a'], 1.5F);
  EXPECT_EQ(logits[kEnd], 1.5F);
}

TEST_F(GrammarTest, AllowsSpecialTokensOnlyByName) {
  EXPECT_FALSE(admitted(R"({"type": "string"})", R"("<special>")"));
  EXPECT_TRUE(admitted(R"({"type": "string"})", tokenizer.quote(R"("<special>")")));
  EXPECT_THAT(allowed_by(*grammars.lark("start: <special>").start(), tokenizer.size()), ElementsAre(kSpecial));
}

TEST_F(GrammarTest, BoundsBlanksWhateverTheSchemaAsks) {
  const char* schema = R"({"x-guidance": {"whitespace_flexible": true}})";
  for (const char* text : {R"({"a":[1,2]})", R"( {"a": [1, 2], "b": null})"})
    EXPECT_TRUE(admitted(schema, text)) << text;
  for (const char* text : {"  1", "1 ", "[ 1]", "[1,  2]", "[1,\n2]", R"({"a":  1})"})
    EXPECT_FALSE(admitted(schema, text)) << text;
}

TEST_F(GrammarTest, EnforcesPatternsAndFormats) {
  EXPECT_TRUE(admitted(R"({"type": "string", "pattern": "^[A-Z]{2}\\d$"})", R"("AB1")"));
  EXPECT_FALSE(admitted(R"({"type": "string", "pattern": "^[A-Z]{2}\\d$"})", R"("AB12")"));
  EXPECT_TRUE(admitted(R"({"type": "string", "format": "date"})", R"("2024-05-31")"));
  EXPECT_FALSE(admitted(R"({"type": "string", "format": "date"})", R"("2024-13-01")"));
  EXPECT_FALSE(admitted(R"({"$schema": "http://json-schema.org/draft-04/schema#", "const": 1})", "2"));
}

TEST_F(GrammarTest, TellsPropertiesFromKeywords) {
  const char* schema = R"({"title": "T", "properties": {"title": {"const": {"not": 1}}, "x-a": {"const": 2}}})";
  EXPECT_TRUE(admitted(schema, R"({"title": {"not": 1}, "x-a": 2})"));
  EXPECT_FALSE(admitted(schema, R"({"title": 1})"));
  EXPECT_FALSE(admitted(schema, R"({"x-a": 1})"));
}

TEST_F(GrammarTest, NamesWhatItCannotEnforce) {
  EXPECT_THAT(compiling("{"), fails_with("not valid JSON"));
  EXPECT_THAT(compiling("[]"), fails_with("JSON array at #"));
  EXPECT_THAT(compiling("false"), fails_with("no answer"));
  EXPECT_THAT(compiling(R"({"properties": {"a": {"uniqueItems": true}}})"),
              fails_with("uniqueItems", "#/properties/a"));
  EXPECT_THAT(compiling(R"({"anyOf": [{"maxlength": 1}]})"), fails_with("maxlength", "#/anyOf/0"));
  EXPECT_THAT(compiling(R"({"type": "text"})"), fails_with("Invalid type: text"));
  EXPECT_THAT(compiling(R"({"type": "string", "format": "colour"})"), fails_with("colour"));
  EXPECT_THAT(compiling(R"({"type": "string", "pattern": "(?=a)b"})"), fails_with("look-around"));
  EXPECT_THAT(compiling(R"({"type": "integer", "minimum": 2, "maximum": 1})"), fails_with("Unsatisfiable"));
  EXPECT_THAT(compiling(R"({"oneOf": [{"type": "number"}, {"type": "integer"}]})"), fails_with("use anyOf"));
  EXPECT_THAT(compiling(R"({"$ref": "#/$defs/absent"})"), fails_with("absent"));
  EXPECT_THAT([&] { (void)grammars.lark("start: missing"); }, fails_with("missing"));
  EXPECT_THAT([&] { (void)Grammars(tokenizer, {}).json_schema("{}"); }, fails_with("no end token"));
}

TEST_F(GrammarTest, LimitsSize) {
  const auto chain = [](std::size_t links) {
    std::string schema = R"({"$ref":"#/$defs/0","$defs":{)";
    for (std::size_t i = 0; i < links; ++i) schema += fmt::format(R"("{}":{{"$ref":"#/$defs/{}"}},)", i, i + 1);
    return schema + fmt::format(R"("{}":{{"const":1}}}}}})", links);
  };
  EXPECT_TRUE(admitted(chain(kMaxSubschemas - 2), "1"));
  EXPECT_THAT(compiling(chain(kMaxSubschemas - 1)), fails_with("limit of 5000 subschemas"));
  EXPECT_THAT(compiling(to_text({{"required", std::vector<std::string>(kMaxSchemaProperties + 1, "a")}})),
              fails_with("limit of 1000 properties"));
  EXPECT_THAT(compiling(std::string(kMaxSchemaBytes, ' ') + "{}"), fails_with("limit of 256"));
}

TEST_F(GrammarTest, EveryPropertyUpToTheLimitMayBeOptional) {
  for (const bool is_closed : {true, false}) {
    Json schema = {{"type", "object"}, {"additionalProperties", !is_closed}};
    for (std::size_t i = 0; i < kMaxSchemaProperties; ++i) {
      schema["properties"][fmt::format("p{}", i)] = {{"type", i % 2 == 0 ? "string" : "integer"}};
    }
    EXPECT_TRUE(admitted(to_text(schema), R"({"p0": "a", "p1": 12, "p550": "b", "p999": 3})"));
    EXPECT_FALSE(admitted(to_text(schema), R"({"p0": "a", "p999": "b"})"));
  }
}

TEST_F(GrammarTest, ThrowsWhenAMaskIsTooMuchWork) {
  std::string source = R"(start: "a" "b" "c" ("d")";
  for (int branch = 0; branch < 10100; ++branch) source += fmt::format(R"( | "d" "{}")", branch);
  const Grammar wide = grammars.lark(source + ")");
  EXPECT_THAT([&] { admits(wide, tokenizer, "abcd", kEnd); }, fails_with("cannot be kept", "10000"));
}

TEST_F(GrammarTest, ThreadsGetTheSameWalks) {
  const char* schema = R"({"type": "array", "minItems": 5, "items": {"type": "string"}})";
  const Grammar shared = Grammars(tokenizer, {kEnd, kOtherEnd}).json_schema(schema);
  std::vector<std::string> answers(6);
  {
    std::vector<std::jthread> threads(answers.size());
    for (std::size_t i = 0; i < answers.size(); ++i) {
      threads[i] = std::jthread([&, i] { answers[i] = walked(i % 2 == 0 ? shared : grammars.json_schema(schema), 7); });
    }
  }
  EXPECT_THAT(answers, ::testing::Each(walked(shared, 7)));
}

}  // namespace
}  // namespace ommat::testing
