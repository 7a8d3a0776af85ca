#include "policy/judge.h"

#include <gtest/gtest.h>

#include <cmath>

#include "policy/learner.h"

namespace ommat {
namespace {

// `count` items of three classes, about which each is fairly sure.
void add_opinions(std::vector<Opinions>& items, std::size_t count, std::size_t embedder, std::size_t judge) {
  Opinions one{{0, 0, 0}, {0.05F, 0.05F, 0.05F}};
  one.embedder[embedder] = 4;
  one.judge[judge] = 0.9F;
  items.insert(items.end(), count, one);
}

TEST(Trust, MultipliesTheProbabilities) {
  const std::vector<float> product = Trust{1, 1}.combine({{std::log(0.9F), std::log(0.1F)}, {0.25F, 0.75F}});
  EXPECT_NEAR(product[0], 0.9 * 0.25 / (0.9 * 0.25 + 0.1 * 0.75), 0.002);
}

TEST(JudgeCheck, GivesCohensKappa) {
  std::vector<Opinions> items;
  add_opinions(items, 20, 0, 0);
  add_opinions(items, 5, 0, 1);
  add_opinions(items, 10, 1, 0);
  add_opinions(items, 15, 1, 1);
  const JudgeCheck check = check_judge(items);
  EXPECT_NEAR(check.kappa, (0.7 - 0.5) / (1 - 0.5), 1e-9);
  EXPECT_FALSE(check.is_stuck() || check.is_distant());
  EXPECT_GT(guess_trust(items).embedder, 0);

  items.front().is_certain = true;
  EXPECT_EQ(guess_trust(items).embedder, 0);
}

TEST(JudgeCheck, TellsAStuckJudgeFromACollectionOfOneClass) {
  std::vector<Opinions> items;
  add_opinions(items, 19, 2, 2);
  add_opinions(items, 1, 1, 2);
  EXPECT_FALSE(check_judge(items).is_stuck() || check_judge(items).is_distant());
  add_opinions(items, 15, 0, 2);
  EXPECT_TRUE(check_judge(items).is_stuck());
}

TEST(Trust, IgnoresAnEmbedderThatAgreesOnlyByChance) {
  std::vector<Opinions> items;
  for (std::size_t i = 0; i < 9; ++i) add_opinions(items, 3, i / 3, i % 3);
  EXPECT_EQ(guess_trust(items).embedder, 0);
  EXPECT_TRUE(check_judge(items).is_distant());
}

TEST(Trust, BelievesAnEmbedderThatAStuckJudgesProbabilitiesBearOut) {
  std::vector<Opinions> items;
  for (std::size_t i = 0; i < 12; ++i) {
    add_opinions(items, 1, i % 3, 0);
    items.back().judge = {0.7F, 0.1F, 0.1F};
    items.back().judge[i % 3] += 0.1F;
  }
  EXPECT_TRUE(check_judge(items).is_stuck());
  EXPECT_EQ(likeliest(guess_trust(items).combine(items[1])), 1U);

  for (Opinions& item : items) item.judge = {0.8F, 0.1F, 0.1F};
  EXPECT_EQ(guess_trust(items).embedder, 0);
}

TEST(Trust, FollowsWhicheverTrueLabelsShowToBeRight) {
  std::vector<Opinions> items;
  std::vector<std::size_t> embedders;
  std::vector<std::size_t> judges;
  for (std::size_t i = 0; i < 18; ++i) {
    add_opinions(items, 1, embedders.emplace_back(i / 3 % 3), judges.emplace_back(i % 3));
  }
  EXPECT_GT(measure_trust(items, embedders).combine(items[1])[embedders[1]], 0.9);
  EXPECT_GT(measure_trust(items, judges).combine(items[1])[judges[1]], 0.9);
}

}  // namespace
}  // namespace ommat
