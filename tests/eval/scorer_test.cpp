#include "eval/scorer.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "eval/scorer_number.h"
#include "support/errors.h"

namespace ommat {
namespace {

using testing::fails_with;

bool scores_a_pass(std::string_view scorer, std::string_view expected, std::string_view answer) {
  const ChoiceReader choices({"yes", "no"});
  return make_scorer(ScorerSpec::parse(scorer), expected, choices)(answer).passed;
}

auto scoring(std::string scorer, std::string expected) {
  return [scorer = std::move(scorer), expected = std::move(expected)] { scores_a_pass(scorer, expected, ""); };
}

TEST(Scorer, ExactIgnoresOnlyCasePunctuationAndSpacing) {
  EXPECT_TRUE(scores_a_pass("exact", "New York", " **new  york.**\n"));
  EXPECT_TRUE(scores_a_pass("exact", "Straße", "STRASSE"));
  EXPECT_TRUE(scores_a_pass("exact", "caf\u00E9", "CAFE\u0301"));
  EXPECT_TRUE(scores_a_pass("exact", "AB12", "\uFF21\uFF22\uFF11\uFF12"));
  EXPECT_TRUE(scores_a_pass("exact", "?", " ? "));
  for (const auto& [expected, answer] : std::vector<std::pair<const char*, const char*>>{{"cat", "a cat"},
                                                                                         {"cafe", "caf\u00E9"},
                                                                                         {"5", "-5"},
                                                                                         {"5", ".5"},
                                                                                         {"3.5", "3 5"},
                                                                                         {"C", "C++"},
                                                                                         {"C", "C#"},
                                                                                         {"?", "!"},
                                                                                         {"?", ""},
                                                                                         {"cat", "cat\xFF\xFEs"}}) {
    EXPECT_FALSE(scores_a_pass("exact", expected, answer)) << expected << " / " << answer;
  }
}

TEST(Scorer, WordsMustBeWholeAndASubstringNeedNot) {
  EXPECT_TRUE(scores_a_pass("words", "red car", "It's a Red-car!"));
  EXPECT_TRUE(scores_a_pass("words", "猫", "这是一只猫。"));
  EXPECT_FALSE(scores_a_pass("words", "no", "I don't know"));
  EXPECT_FALSE(scores_a_pass("words", "3", "about 3.5 or 13"));
  EXPECT_TRUE(scores_a_pass("substring", "CAT", "Two cats."));
  EXPECT_FALSE(scores_a_pass("substring", "cats", "A cat sat."));
}

TEST(Scorer, FindsTheChoiceThatFreeTextNames) {
  const ChoiceReader reader({"dress", "shirt", "shoes", "shorts", "t-shirt", "body"});
  const auto named = [&](std::string_view text) {
    const std::optional<std::size_t> choice = reader.named_in(text);
    return choice ? reader.choices()[*choice] : "";
  };
  EXPECT_EQ(named(" T shirt."), "t-shirt");
  EXPECT_EQ(named("A white tshirt, not a dress"), "t-shirt");
  EXPECT_EQ(named("Two T-Shirts"), "t-shirt");
  EXPECT_EQ(named("Some dresses"), "dress");
  EXPECT_EQ(named("Baby bodies"), "body");
  EXPECT_EQ(named("A short-sleeved shirt"), "shirt");
  EXPECT_EQ(named("One shoe"), "shoes");
  EXPECT_EQ(named("An address on a sweatshirt"), "");
  EXPECT_EQ(named(""), "");
}

TEST(Scorer, TellsTheLetterAFromTheArticle) {
  const ChoiceReader letters({"A", "B", "C"});
  EXPECT_EQ(letters.named_in("It is a dog, so B."), 1);
  EXPECT_EQ(letters.named_in("(A) because B is too small"), 0);
  EXPECT_EQ(letters.named_in("Answer: A"), 0);
  EXPECT_EQ(ChoiceReader({"1-2", "12"}).named_in("About 12."), 1);
  EXPECT_EQ(ChoiceReader({"us", "US"}).spelled_by("US"), 1);
}

TEST(Scorer, ReadsNumbersAsTheyAreWritten) {
  const std::vector<std::pair<const char*, double>> answers = {{"There are 24 coins in 4 rows.", 24},
                                                               {"$1,234.50", 1234.5},
                                                               {"1.234,50 €", 1234.5},
                                                               {"1\u202F234\u202F567", 1234567},
                                                               {"1'234.5", 1234.5},
                                                               {"1,234 people", 1234},
                                                               {"1.234.567", 1234567},
                                                               {"3.142", 3.142},
                                                               {"0,125", 0.125},
                                                               {"2,5 kg", 2.5},
                                                               {"3, 4 or 5", 3},
                                                               {"\u22127", -7},
                                                               {"-$5", -5},
                                                               {"A-4", 4},
                                                               {"about .5", 0.5},
                                                               {"1.5E-3", 0.0015},
                                                               {"5 eggs", 5},
                                                               {"3/4", 0.75},
                                                               {"1\u00BD", 1.5},
                                                               {"5\u00B2", 5},
                                                               {"12/25/2026", 12},
                                                               {"45%", 45},
                                                               {"1.5 million", 1.5e6},
                                                               {"Room B12 has 3", 3},
                                                               {"12 + 5 = 17", 17},
                                                               {"Rows 1 and 2 are full.\nAnswer: nine", 9},
                                                               {"The one on the left has 6", 6},
                                                               {"Twenty-one", 21},
                                                               {"one, two", 1},
                                                               {"two thousand three hundred and five", 2305},
                                                               {"a dozen", 12},
                                                               {"minus forty", -40},
                                                               {"There are no cats.", 0}};
  for (const auto& [answer, number] : answers) EXPECT_EQ(find_number(answer), number) << answer;
  for (const char* answer : {"", "many", "-", "nan", "inf", "1e999"})
    EXPECT_EQ(find_number(answer), std::nullopt) << answer;
  EXPECT_EQ(read_number("(1,200.50)").value().value, -1200.5);
  EXPECT_FALSE(read_number("2026-12-25"));
}

TEST(Scorer, GivesANumberItsToleranceAndNoMore) {
  EXPECT_TRUE(scores_a_pass("number", "3.0", "three"));
  EXPECT_FALSE(scores_a_pass("number", "1000000000000", "1000000000001"));
  EXPECT_TRUE(scores_a_pass("number:0.1", "1", "1.1"));
  EXPECT_FALSE(scores_a_pass("number:0.1", "1", "1.1001"));
  EXPECT_TRUE(scores_a_pass("Number: 2%", "-200", "-196"));
  EXPECT_FALSE(scores_a_pass("number:2%", "-200", "-195.9"));
  EXPECT_FALSE(scores_a_pass("number", "0", "I cannot tell"));
}

TEST(Scorer, SearchesWithAPatternAsPythonWould) {
  EXPECT_TRUE(scores_a_pass("regex", R"(^\d{3}-\d{2}$)", " 123-45\n"));
  EXPECT_TRUE(scores_a_pass("regex", "(?i)CAT|dog", "a cat"));
  EXPECT_TRUE(scores_a_pass("regex", "^caf.$", "caf\u00E9"));
  EXPECT_FALSE(scores_a_pass("regex", "CAT", "a cat"));
  EXPECT_FALSE(scores_a_pass("regex", "^b", "a\nb"));
  EXPECT_FALSE(scores_a_pass("regex", "a.b", "a\nb"));
  EXPECT_TRUE(scores_a_pass("regex", "^(a|b)*$", std::string(20'000, 'a')));
  EXPECT_THAT([] { scores_a_pass("regex", "^(a+)+$", std::string(64, 'a') + "b"); }, fails_with("too much work"));
}

TEST(Scorer, ComparesJsonByValue) {
  const std::string answer =
      "Here:\n```json\n"
      R"({"total": 12.50, "paid": true, "items": [{"name": "Tea", "n": 2}], "a.b": null})"
      "\n```";
  EXPECT_TRUE(scores_a_pass("json:total", "12,5", answer));
  EXPECT_TRUE(scores_a_pass("json:paid", "TRUE", answer));
  EXPECT_TRUE(scores_a_pass("json:items.0.name", "tea", answer));
  EXPECT_TRUE(scores_a_pass("json:a.b", "null", answer));
  EXPECT_TRUE(scores_a_pass("json", R"({"items": [{"n": 2.0}], "total": 12.5})", answer));
  EXPECT_FALSE(scores_a_pass("json", R"({"total": 12.5, "tip": 1})", answer));
  EXPECT_FALSE(scores_a_pass("json:items", "[]", answer));
  EXPECT_FALSE(scores_a_pass("json:paid", "no", answer));
  EXPECT_FALSE(scores_a_pass("json:items.1.name", "tea", answer));
  EXPECT_FALSE(scores_a_pass("json:total", "12.5", R"({"total": 12.5)"));
  EXPECT_FALSE(scores_a_pass("json:total", "12.5", std::string(100'000, '[') + "]"));
}

TEST(Scorer, RefusesWhatItCouldNotJudge) {
  EXPECT_THAT(scoring("fuzzy", "a"), fails_with("'fuzzy' is no scorer"));
  EXPECT_THAT(scoring("number:-1", "1"), fails_with("is no scorer"));
  EXPECT_THAT(scoring("exact:1", "1"), fails_with("is no scorer"));
  EXPECT_THAT(scoring("exact", " "), fails_with("is empty"));
  EXPECT_THAT(scoring("exact", std::string(kMaxExpectedBytes + 1, 'a')), fails_with("limit"));
  EXPECT_THAT(scoring("choice", "maybe"), fails_with("'maybe'", "yes, no"));
  EXPECT_THAT(scoring("substring", "..."), fails_with("no word"));
  EXPECT_THAT(scoring("number", "12 kg"), fails_with("'12 kg' is no number"));
  EXPECT_THAT(scoring("number", "1,234"), fails_with("1234 or 1.234"));
  EXPECT_THAT(scoring("regex", "(a"), fails_with("'(a' is no regular expression"));
  EXPECT_THAT(scoring("regex", std::string(2'000, '(') + std::string(2'000, ')')), fails_with("no regular expression"));
  EXPECT_THAT(scoring("json", "{'a': 1}"), fails_with("not valid JSON"));
}

}  // namespace
}  // namespace ommat
