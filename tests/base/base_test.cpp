#include "base/ascii.h"
#include "base/byte_source.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/random.h"
#include "base/units.h"
#include "base/utf8.h"
#include "support/errors.h"

namespace ommat {
namespace {

using testing::fails_with;

TEST(Ascii, SplitsAndReplacesAsPythonDoes) {
  using Parts = std::vector<std::string_view>;
  EXPECT_EQ(ascii::split("", ','), Parts{""});
  EXPECT_EQ(ascii::split(",a,,bc,", ','), (Parts{"", "a", "", "bc", ""}));
  EXPECT_EQ(ascii::replace_all("aaa-a", "aa", "aab"), "aaba-a");
}

TEST(ByteRange, LiesWithinDoesNotOverflow) {
  EXPECT_TRUE((ByteRange{4, 6}.lies_within(10)));
  EXPECT_FALSE((ByteRange{4, 7}.lies_within(10)));
  EXPECT_FALSE((ByteRange{4, UINT64_MAX}.lies_within(10)));
}

TEST(Hash, GivesThePublishedDigests) {
  EXPECT_EQ(Hasher().add(as_bytes("abc")).hex(), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(Hasher(Hasher::Algorithm::sha1).add(as_bytes("abc")).hex(), "a9993e364706816aba3e25717850c26c9cd0d89d");
}

TEST(Hash, KeepsFieldsApart) {
  EXPECT_NE(Hasher().add_field("ab").add_field("c").hex(), Hasher().add_field("a").add_field("bc").hex());
}

TEST(Random, IsSplitMix64) {
  Random random(1234567);
  EXPECT_EQ(random.next(), 6457827717110365317U);
  EXPECT_EQ(random.next(), 3203168211198807973U);
  EXPECT_EQ(random.next(), 9817491932198370423U);
}

TEST(Json, TakesAByteOrderMark) { EXPECT_EQ(parse_json("\xEF\xBB\xBF{\"a\": 1}\r\n", "f").at("a"), 1); }

TEST(Json, NamesTheFileAndTheCause) {
  EXPECT_THAT([] { parse_json("{\"a\": 1,\n}", "config.json"); }, fails_with("config.json", "line 2"));
  EXPECT_THAT([] { parse_json("\xFF\xFE{", "config.json"); }, fails_with("UTF-16"));
}

TEST(Json, BoundsDepthButNotBracketsInStrings) {
  const auto nested = [](std::size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(parse_json(nested(kMaxJsonDepth), "f").is_array());
  EXPECT_THAT([&] { parse_json(nested(kMaxJsonDepth + 1), "f"); }, fails_with("64 levels"));
  EXPECT_TRUE(parse_json("\"\\\"" + nested(500) + "\"", "f").is_string());
}

TEST(Json, BoundsValuesAndMembers) {
  constexpr std::string_view kText = R"({"a": [null, true, -1, 1, 0.5, ",:"], "b": {"c": 1}})";  // 2 + 6 + 1 values
  EXPECT_EQ(parse_json(kText, "f", {.values = 9, .members = 2}), Json::parse(kText));
  EXPECT_THAT([&] { parse_json(kText, "f", {.values = 8}); }, fails_with("8 values"));
  EXPECT_THAT([&] { parse_json(kText, "f", {.members = 1}); }, fails_with("1 members"));
}

TEST(Units, FormatsSizes) {
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(3 * kMiB / 2), "1.5 MiB");
}

TEST(Utf8, ReplacesAsPythonDoesWhereverTheBytesAreCut) {
  const std::string bytes = "a\xF0\x9F\x98\x80\xE2\x82z\xED\xA0\x80\xC0\xC3\xA9\xF0\x9F";
  const std::string wanted = "a\U0001F600\uFFFDz\uFFFD\uFFFD\uFFFD\uFFFD\u00E9\uFFFD";
  for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
    Utf8Stream stream;
    std::string text = stream.push(bytes.substr(0, cut));
    EXPECT_TRUE(is_utf8(text));
    text += stream.push(bytes.substr(cut));
    EXPECT_EQ(text + stream.finish(), wanted);
  }
  EXPECT_FALSE(is_utf8(bytes));
}

}  // namespace
}  // namespace ommat
