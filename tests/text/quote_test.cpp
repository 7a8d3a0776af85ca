#include <gmock/gmock.h>

#include <array>

#include "base/random.h"
#include "text/chat_template.h"
#include "text/tiny_tokenizers.h"
#include "text/tokenizer.h"

namespace ommat {
namespace {

using namespace std::string_view_literals;
using testing::add_token;
using ::testing::HasSubstr;
using ::testing::Not;
using Ids = std::vector<TokenId>;

Tokenizer with_special(Json file, const std::string& spelling, const Json& flags = Json::object()) {
  add_token(file, spelling, flags);
  return {to_text(file), "tokenizer.json"};
}

TEST(Quote, KeepsASpellingAsText) {
  const Tokenizer tokenizer = with_special(testing::byte_level_file(), "<s>");
  EXPECT_EQ(tokenizer.encode("<s><" + tokenizer.quote("<s> <") + "<s>"), (Ids{260, 259, 's', '>', ' ', '<', 260}));
}

TEST(Quote, KeepsNeighboursFromCompletingASpelling) {
  const Tokenizer tokenizer = with_special(testing::byte_level_file(), "<s>");
  const Ids plain = {'<', 's', '>'};
  EXPECT_EQ(tokenizer.encode(tokenizer.quote("<s") + ">"), plain);
  EXPECT_EQ(tokenizer.encode("<" + tokenizer.quote("s>")), plain);
  EXPECT_EQ(tokenizer.encode("<" + tokenizer.quote("s") + ">"), plain);
}

TEST(Quote, HidesASpecialTokenOfOneCharacter) {
  const Tokenizer tokenizer = with_special(testing::byte_level_file(), "§");
  EXPECT_EQ(tokenizer.encode(tokenizer.quote("§") + "§"), (Ids{0xC2, 0xA7, 260}));
}

TEST(Quote, KeepsItsOwnMarkersWhenUsersTypeThem) {
  const Tokenizer tokenizer = with_special(testing::byte_level_file(), "<s>");
  const std::string typed = tokenizer.quote("<s>");
  std::string read;
  for (const TokenId id : tokenizer.encode(tokenizer.quote(typed))) read += tokenizer.bytes(id);
  EXPECT_EQ(read, typed);
}

TEST(Quote, LeavesOtherTextForTemplatesToSearch) {
  const Tokenizer tokenizer = with_special(testing::byte_level_file(), "<s>");
  for (const std::string_view text : {""sv, " \n"sv, "<think>a < b</think> é\0"sv}) {
    EXPECT_EQ(tokenizer.quote(text), text);
  }
}

TEST(Quote, IsNotUndoneByANormalizer) {
  Json file = testing::byte_level_file();
  file["normalizer"] = {{"type", "NFKC"}};
  const Tokenizer tokenizer = with_special(file, "<s>", {{"normalized", true}});
  EXPECT_EQ(tokenizer.encode(tokenizer.quote("＜s＞") + "<s>"), (Ids{'<', 's', '>', 260}));
}

TEST(Quote, SurvivesJsonInAscii) {
  const Tokenizer tokenizer = with_special(testing::byte_level_file(), "<s>");
  const ChatTemplate chat("{{ text | tojson(ensure_ascii=true) }}", "template");
  EXPECT_EQ(tokenizer.encode(chat.render({{"text", tokenizer.quote("<s>")}})), (Ids{'"', '<', 's', '>', '"'}));
}

struct Style {
  std::string name;
  Json file;
  Json flags = Json::object();
};

std::ostream& operator<<(std::ostream& out, const Style& style) { return out << style.name; }

Json qwen_style_file() {
  Json file = testing::byte_level_file();
  file["normalizer"] = {{"type", "NFC"}};
  file["pre_tokenizer"] = Json::parse(R"({"type": "Sequence", "pretokenizers": [
    {"type": "Split", "behavior": "Isolated", "invert": false, "pattern": {"Regex":
     "[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
    {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false}]})");
  return file;
}

std::string random_text(Random& random) {
  static constexpr std::array kPieces = {"<image>"sv, "<s>"sv,    "<ima"sv,   "ge>"sv,    "ima"sv,   "<"sv,
                                         ">"sv,       "s"sv,      "hi"sv,     " "sv,      "\n"sv,    "<think>"sv,
                                         "think>"sv,  "\u0338"sv, "\u0301"sv, "e"sv,      "▁"sv,     "\0"sv,
                                         "\""sv,      "\\"sv,     "😀"sv,     "\uFDE0"sv, "\uFDEF"sv};
  std::string text;
  for (std::uint64_t count = random.below(5); count > 0; --count) text += kPieces.at(random.below(kPieces.size()));
  return text;
}

class QuoteInStyle : public ::testing::TestWithParam<Style> {
 protected:
  static Tokenizer with_specials(const std::string& bos, const std::string& image) {
    Json file = GetParam().file;
    add_token(file, "<think>", {{"special", false}});
    add_token(file, bos, GetParam().flags);
    return with_special(file, image, GetParam().flags);
  }
};

// The twin spells its special tokens with letters that the texts lack, so it needs no quoting.
TEST_P(QuoteInStyle, GivesTheTokensOfPlainText) {
  const Tokenizer tokenizer = with_specials("<s>", "<image>");
  const Tokenizer twin = with_specials("<B>", "<P>");
  const ChatTemplate chat("{{ a }}{{ b | trim }}{{ c | trim }} {{ bos }}{{ b }}hi<{{ c }}> {{ image }}{{ a | tojson }}",
                          "template");
  Random random(7);
  for (int round = 0; round < 1000; ++round) {
    Json plain = {{"bos", "<B>"}, {"image", "<P>"}};
    Json quoted = {{"bos", "<s>"}, {"image", "<image>"}};
    std::string joined;
    for (const char* part : {"a", "b", "c"}) {
      const std::string text = random_text(random);
      plain[part] = text;
      quoted[part] = tokenizer.quote(text);
      joined += tokenizer.quote(text);
    }
    ASSERT_THAT(joined, Not(::testing::AnyOf(HasSubstr("<s>"), HasSubstr("<image>")))) << to_text(plain);
    ASSERT_EQ(tokenizer.encode(chat.render(quoted)), twin.encode(chat.render(plain))) << to_text(plain);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Tokenizers, QuoteInStyle,
    ::testing::Values(Style{"byte_level", testing::byte_level_file()}, Style{"qwen", qwen_style_file()},
                      Style{"metaspace_first", testing::sentencepiece_file()},
                      Style{"legacy", testing::legacy_sentencepiece_file()},
                      Style{"normalized_specials", testing::legacy_sentencepiece_file(), {{"normalized", true}}},
                      Style{
                          "stripping_specials", testing::sentencepiece_file(), {{"lstrip", true}, {"rstrip", true}}}));

}  // namespace
}  // namespace ommat
