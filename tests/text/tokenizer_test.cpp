#include "text/tokenizer.h"

#include <thread>

#include "support/errors.h"
#include "text/tiny_tokenizers.h"

namespace ommat {
namespace {

using namespace std::string_view_literals;
using testing::add_token;
using testing::byte_level_file;
using testing::fails_with;
using testing::legacy_sentencepiece_file;
using testing::sentencepiece_file;
using Ids = std::vector<TokenId>;

Tokenizer load(const Json& file) { return {to_text(file), "tokenizer.json"}; }

TEST(Tokenizer, MergesBytes) {
  const Tokenizer tokenizer = load(byte_level_file());
  EXPECT_EQ(tokenizer.encode("hi hié\0\n\n"sv), (Ids{256, 257, 0xC3, 0xA9, 0, 258}));
  EXPECT_EQ(tokenizer.encode({}), Ids{});
}

TEST(Tokenizer, DropsAByteThatTheVocabularyLacks) {
  Json file = byte_level_file();
  file["model"]["vocab"].erase("Ą");
  const Tokenizer tokenizer = load(file);
  EXPECT_EQ(tokenizer.encode("<\x04<"), Ids{259});
  EXPECT_EQ(tokenizer.bytes(4), "");
  EXPECT_EQ(tokenizer.size(), 260);
}

TEST(Tokenizer, TakesTheLongestAddedToken) {
  Json file = byte_level_file();
  const TokenId shorter = add_token(file, "<a>");
  const TokenId longer = add_token(file, "<a><b>");
  EXPECT_EQ(load(file).encode("<<a><a><b>hi"), (Ids{'<', shorter, longer, 256}));
}

TEST(Tokenizer, FollowsTheFlagsOfAddedTokens) {
  Json file = byte_level_file();
  const TokenId left = add_token(file, "<l>", {{"lstrip", true}});
  const TokenId right = add_token(file, "<r>", {{"rstrip", true}});
  const TokenId word = add_token(file, "w", {{"single_word", true}, {"special", false}});
  const Tokenizer tokenizer = load(file);
  EXPECT_EQ(tokenizer.encode("a \n<l> hi"), (Ids{'a', left, 257}));
  EXPECT_EQ(tokenizer.encode("a <r>\n hi"), (Ids{'a', ' ', right, 256}));
  EXPECT_EQ(tokenizer.encode("<r> <l>"), (Ids{right, left}));
  EXPECT_EQ(tokenizer.encode("w,aw,w_"), (Ids{word, ',', 'a', 'w', ',', 'w', '_'}));
}

TEST(Tokenizer, PutsASpaceWhereTheSentencePieceSchemeSays) {
  Json first = sentencepiece_file();
  Json legacy = legacy_sentencepiece_file();
  const TokenId bos = add_token(first, "<s>");
  add_token(legacy, "<s>");
  EXPECT_EQ(load(first).encode("hi<s>hié"), (Ids{263, bos, 262, 0xC3, 0xA9}));
  EXPECT_EQ(load(legacy).encode("hi<s>hi"), (Ids{263, bos, 263}));
}

TEST(Tokenizer, FindsNormalizedTokensAfterNormalizing) {
  Json file = legacy_sentencepiece_file();
  const TokenId bos = add_token(file, "<s>", {{"normalized", true}});
  EXPECT_EQ(load(file).encode("<s>hi <s>hi<s>"), (Ids{bos, 262, bos, 262, 259, 261, 260}));
}

TEST(Tokenizer, NeitherCutsNorPadsNorAddsBos) {
  Json file = byte_level_file();
  const TokenId bos = add_token(file, "<s>");
  add_token(file, "</s>");
  file.update(Json::parse(R"({
    "truncation": {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0},
    "padding": {"strategy": {"Fixed": 8}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "a"},
    "post_processor": {"type": "Sequence", "processors": [
      {"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true, "use_regex": true},
      {"type": "TemplateProcessing", "pair": [],
       "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}},
                  {"SpecialToken": {"id": "</s>", "type_id": 0}}],
       "special_tokens": {"<s>": {"id": "<s>", "ids": [260], "tokens": ["<s>"]},
                          "</s>": {"id": "</s>", "ids": [261], "tokens": ["</s>"]}}}]}})"));
  const Tokenizer tokenizer = load(file);
  EXPECT_EQ(tokenizer.encode("abc"), (Ids{'a', 'b', 'c'}));
  EXPECT_EQ(tokenizer.leading_tokens(), Ids{bos});
  EXPECT_EQ(load(byte_level_file()).leading_tokens(), Ids{});
}

TEST(Tokenizer, GivesEveryByteInBothStyles) {
  for (const Json& file : {byte_level_file(), sentencepiece_file()}) {
    const Tokenizer tokenizer = load(file);
    for (TokenId id = 0; id < 256; ++id) EXPECT_EQ(tokenizer.bytes(id), std::string(1, static_cast<char>(id)));
  }
}

TEST(Tokenizer, DescribesItsTokens) {
  Json file = sentencepiece_file();
  const TokenId special = add_token(file, "<end▁é>");
  const TokenId plain = add_token(file, "▁▁", {{"special", false}});
  const Tokenizer tokenizer = load(file);
  EXPECT_EQ(tokenizer.size(), 266);
  EXPECT_EQ(tokenizer.bytes(263), " hi");
  EXPECT_EQ(tokenizer.bytes(special), "<end▁é>");
  EXPECT_EQ(tokenizer.bytes(plain), "  ");
  EXPECT_TRUE(tokenizer.is_special(special));
  EXPECT_FALSE(tokenizer.is_special(plain));
  EXPECT_EQ(tokenizer.find("▁hi"), 263);
  EXPECT_EQ(tokenizer.find("<end▁é>"), special);
  EXPECT_EQ(tokenizer.find("<none>"), std::nullopt);
  EXPECT_EQ(tokenizer.find("\xFF"), std::nullopt);
  for (const TokenId beyond : {-1, 266}) {
    EXPECT_EQ(tokenizer.bytes(beyond), "");
    EXPECT_FALSE(tokenizer.is_special(beyond));
  }
}

TEST(Tokenizer, ReadsAMetaspaceDecoder) {
  Json file = sentencepiece_file();
  file["decoder"] = file["pre_tokenizer"];
  EXPECT_EQ(load(file).bytes(263), " hi");
}

TEST(Tokenizer, ReadsUnigramModels) {
  Json file = sentencepiece_file();
  file["model"] = Json::parse(
      R"({"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0], ["▁", -1], ["hi", -1], ["▁h", -2], ["i", -2]]})");
  EXPECT_EQ(load(file).encode("hi"), (Ids{1, 2}));
}

TEST(Tokenizer, RefusesDamagedFiles) {
  const std::string whole = to_text(byte_level_file());
  for (const std::string& text : {std::string(), std::string("{}"), std::string("\xFF"), whole.substr(0, 500)}) {
    EXPECT_THAT([&] { Tokenizer(text, "broken.json"); }, fails_with("broken.json: cannot be read", "new copy"));
  }
  const auto load_with = [](const char* patch) {
    return [patch] {
      Json file = byte_level_file();
      file.merge_patch(Json::parse(patch));
      load(file);
    };
  };
  EXPECT_THAT(load_with(R"({"model": {"merges": [["h", "missing"]]}})"), fails_with("missing"));
  EXPECT_THAT(load_with(R"({"decoder": {"type": "WordPiece"}})"), fails_with("its decoder"));
  EXPECT_THAT(load_with(R"({"model": {"vocab": {"far": 4000000000}}})"), fails_with("limit of 4194304"));
  // The library panics on this one.
  EXPECT_THAT(load_with(R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": null}})"),
              fails_with("tokenizer.json: cannot be read"));
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  const Tokenizer tokenizer = load(byte_level_file());
  EXPECT_THAT([&] { return tokenizer.encode("ab\xFF"); }, fails_with("tokenizer.json", "byte 2 is not UTF-8"));
  EXPECT_THAT([&] { return tokenizer.quote("\xED\xA0\x80"); }, fails_with("byte 0 is not UTF-8"));
}

TEST(Tokenizer, ServesManyThreadsAfterAMove) {
  Tokenizer original = load(byte_level_file());
  const Tokenizer tokenizer = std::move(original);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 200; ++i) EXPECT_EQ(tokenizer.encode(tokenizer.quote("hi hi")), (Ids{256, 257}));
    });
  }
}

}  // namespace
}  // namespace ommat
