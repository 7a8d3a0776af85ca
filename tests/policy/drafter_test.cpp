#include "policy/drafter.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <deque>
#include <sstream>
#include <string>
#include <utility>

#include "base/random.h"

namespace ommat {
namespace {

using ::testing::ElementsAre;

class DrafterTest : public ::testing::Test {
 protected:
  struct Replay {
    double cost = 0;
    std::size_t drafted = 0;
  };

  // Each word is a token, and "_" stands for its leading space.
  std::vector<TokenId> tokens(const std::string& text) {
    std::vector<TokenId> ids;
    std::istringstream in(text);
    for (std::string word; in >> word;) {
      std::ranges::replace(word, '_', ' ');
      ids.push_back(static_cast<TokenId>(std::ranges::find(words_, word) - words_.begin()));
      if (std::cmp_equal(ids.back(), words_.size())) words_.push_back(word);
    }
    return ids;
  }

  std::vector<TokenId> random_tokens(std::size_t count, std::uint64_t vocabulary) {
    std::string text;
    while (count-- > 0) text += "w" + std::to_string(random_.below(vocabulary)) + " ";
    return tokens(text);
  }

  void say(const std::string& text) {
    for (const TokenId token : tokens(text)) drafter.see(token);
  }

  std::string guessed(std::size_t most, const std::string& forced = "") {
    std::string text;
    for (const Guess& guess : drafter.guess(tokens(forced), most)) text += words_[guess.token] + "|";
    return text;
  }

  // Decodes `answer` as the engine would, among so many other rows, which are charged to others.
  Replay replay(std::span<const TokenId> answer, std::span<const TokenId> forced = {}, std::size_t other_rows = 0) {
    Replay total;
    for (std::size_t at = 0; at < answer.size();) {
      Draft draft = drafter.guess(forced, std::min(kMaxDraftTokens, answer.size() - at - 1));
      trim_drafts({&draft, 1}, other_rows);
      total.cost += pass_cost(1 + draft.size());
      total.drafted += draft.size();
      std::size_t right = 0;
      while (right < draft.size() && draft[right].token == answer[at + right]) ++right;
      for (const TokenId token : answer.subspan(at, right + 1)) drafter.see(token);
      at += right + 1;
    }
    return total;
  }

  Drafter drafter{[this](TokenId token) { return std::string_view(words_[token]); }};

 private:
  std::deque<std::string> words_;
  Random random_{1};
};

TEST_F(DrafterTest, CopiesAPassageUpToItsEnd) {
  drafter.add_passage(tokens("a b c d e f g h"));
  drafter.add_passage(tokens("x y"));
  EXPECT_EQ(guessed(9), "");
  say("a b c d");
  EXPECT_EQ(guessed(2), "e|f|");
  EXPECT_EQ(guessed(9), "e|f|g|h|");
}

TEST_F(DrafterTest, FindsAWordWithoutItsSpace) {
  drafter.add_passage(tokens("end . _New _words _follow"));
  say("<text> New");
  EXPECT_EQ(guessed(1), " words|");
}

TEST_F(DrafterTest, PrefersTheLongestMatchAndThenReadsOn) {
  drafter.add_passage(tokens("x y one a b c d e x y two x y three z x y four"));
  say("a b c d ! x y");
  EXPECT_EQ(guessed(1), "two|");
  say("! z x y");
  EXPECT_EQ(guessed(1), "four|");
}

TEST_F(DrafterTest, RepeatsMarkupAroundOtherNumbers) {
  for (const char* numbers : {"1 , 2", "3 , 4", "5 , 6"}) say(std::string("< box ") + numbers + " / > ");
  say("< box 77");
  EXPECT_EQ(guessed(1), ",|");
  say(", 88");
  EXPECT_EQ(guessed(4), "/|>|<|box|");
}

TEST_F(DrafterTest, GoesOnFromForcedTokensIntoAPassage) {
  drafter.add_passage(tokens("total is due by noon"));
  say("{");
  EXPECT_EQ(guessed(2, "p q r"), "p|q|");
  EXPECT_EQ(guessed(5, "total is due by"), "total|is|due|by|noon|");
}

TEST_F(DrafterTest, MoreThanHalvesTheCostOfACopyWithMistakes) {
  std::vector<TokenId> answer = random_tokens(1000, 300);
  drafter.add_passage(answer);
  for (std::size_t at = 0; at < answer.size(); at += 50) answer[at] = tokens("other").front();
  EXPECT_LT(replay(answer).cost, 500);
}

// With few words, long matches turn up all the time, and mean nothing.
TEST_F(DrafterTest, CostsUnderFivePercentWhereItMisses) {
  for (const std::uint64_t vocabulary : {3, 6, 12, 50, 500}) {
    Drafter fresh = drafter;
    drafter.add_passage(random_tokens(1000, vocabulary));
    EXPECT_LT(replay(random_tokens(300, vocabulary)).cost, 300 * 1.05) << vocabulary;
    drafter = std::move(fresh);
  }
}

TEST_F(DrafterTest, StopsTrustingForcedTokensThatNeverCome) {
  const std::vector<TokenId> forced = tokens("p q r s t u");
  EXPECT_LT(replay(random_tokens(200, 10'000), forced).cost, 200 * 1.05);
  EXPECT_EQ(replay(random_tokens(50, 10'000), forced).drafted, 0);
}

TEST_F(DrafterTest, ComesBackAfterMisses) {
  const std::vector<TokenId> passage = random_tokens(600, 30);
  drafter.add_passage(passage);
  replay(random_tokens(500, 30));
  EXPECT_LT(replay(std::span(passage).first(200)).cost, 100);
}

TEST_F(DrafterTest, DraftsNothingDoubtfulIntoAFullPass) {
  drafter.add_passage(random_tokens(1000, 6));
  EXPECT_EQ(replay(random_tokens(300, 6), {}, 29).drafted, 0);
}

std::vector<std::size_t> lengths_that_pay(const std::vector<double>& hit_rates, std::size_t other_rows = 0) {
  std::vector<Draft> drafts;
  for (const double rate : hit_rates) {
    Draft& draft = drafts.emplace_back();
    for (double chance = rate; draft.size() < kMaxDraftTokens; chance *= rate) draft.push_back({.chance = chance});
  }
  trim_drafts(drafts, other_rows);
  std::vector<std::size_t> lengths(drafts.size());
  std::ranges::transform(drafts, lengths.begin(), &Draft::size);
  return lengths;
}

// One stream gets (1 + p + p^2 ...) tokens for 1, 1.2, 1.4, 1.6, 1.8, 2.6 and so on.
TEST(DraftPlan, TakesTheRowsThatGiveMostTokensForTheirCost) {
  EXPECT_THAT(lengths_that_pay({0.19}), ElementsAre(0));
  EXPECT_THAT(lengths_that_pay({0.4}), ElementsAre(1));
  EXPECT_THAT(lengths_that_pay({0.6}), ElementsAre(2));
  EXPECT_THAT(lengths_that_pay({0.95}), ElementsAre(4));
  EXPECT_THAT(lengths_that_pay({1}), ElementsAre(kMaxDraftTokens));
  EXPECT_THAT(lengths_that_pay({0.1, 0.9}), ElementsAre(0, 3));
  EXPECT_THAT(lengths_that_pay({0.6}, 29), ElementsAre(0));
  EXPECT_THAT(lengths_that_pay({}), ElementsAre());
}

}  // namespace
}  // namespace ommat
