#include "policy/learner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/random.h"
#include "policy/revision.h"

namespace ommat {
namespace {

constexpr std::size_t kClusterClasses = 3;
constexpr std::size_t kClusterWidth = 12;

// Class c lies round axis c, and items take the classes in turn. The prior is sure of `believed[c]`.
struct Clusters {
  Clusters(std::size_t count, double noise, const std::vector<std::size_t>& believed) {
    Random random(7);
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t truth = i % kClusterClasses;
      Example item{.priors = certain_target(believed[truth], kClusterClasses),
                   .target = certain_target(truth, kClusterClasses)};
      for (float& prior : item.priors) prior *= 3;
      for (std::size_t axis = 0; axis < kClusterWidth; ++axis) {
        const double normal =
            std::sqrt(-2 * std::log(1 - random.unit())) * std::cos(2 * std::numbers::pi * random.unit());
        item.vector.push_back(static_cast<float>((axis == truth ? 1 : 0) + noise * normal));
      }
      vectors.insert(vectors.end(), item.vector.begin(), item.vector.end());
      priors.insert(priors.end(), item.priors.begin(), item.priors.end());
      items.push_back(std::move(item));
    }
  }

  [[nodiscard]] Learner learner() const { return {kClusterClasses, {1}, {vectors, kClusterWidth}}; }
  [[nodiscard]] std::span<const Example> first(std::size_t count) const { return std::span(items).first(count); }
  [[nodiscard]] std::vector<Example> last(std::ptrdiff_t count) const { return {items.end() - count, items.end()}; }

  struct Score {
    double right = 0;
    double certainty = 0;
  };

  [[nodiscard]] Score score(const LearnedClassifier& classifier) const {
    const std::vector<float> all = classifier.probabilities({vectors, kClusterWidth}, {priors, kClusterClasses});
    Score sum;
    for (std::size_t i = 0; i < items.size(); ++i) {
      const std::span<const float> row = Rows{all, kClusterClasses}[i];
      sum.right += likeliest(row) == i % kClusterClasses ? 1 : 0;
      sum.certainty += std::ranges::max(row);
    }
    const auto count = static_cast<double>(items.size());
    return {sum.right / count, sum.certainty / count};
  }

  std::vector<Example> items;
  std::vector<float> vectors;
  std::vector<float> priors;
};

LearnedClassifier fit_calibrated(const Learner& learner, std::span<const Example> examples) {
  return learner.cross_validate(examples).calibrate(learner.fit(examples), examples);
}

TEST(LinearClassifier, GivesTheProductsPlusTheBiases) {
  const LinearClassifier classifier{{1, 2, 3, 0, -1, 0}, {0.5, 4}};
  const std::vector<float> vectors = {1, 0, 0, 1, 1, 1};
  EXPECT_EQ(classifier.logits({vectors, 3}), (std::vector<float>{1.5, 4, 6.5, 3}));

  const std::vector<float> probabilities = softmax_rows({0, std::log(3.0F), 1000, 1000}, 2);
  EXPECT_FLOAT_EQ(probabilities[1], 0.75);
  EXPECT_FLOAT_EQ(probabilities[2], 0.5);
  EXPECT_FLOAT_EQ(margin_of(std::vector<float>{0.25, 0.125, 0.625}), 0.375);
  EXPECT_EQ(likeliest(std::vector<float>{1, 2, 2}), 1U);
}

TEST(Learner, FollowsThePriorsWithoutExamples) {
  const Clusters set(6, 0.1, {2, 0, 1});
  EXPECT_EQ(fit_calibrated(set.learner(), {}).logits({set.vectors, kClusterWidth}, {set.priors, kClusterClasses}),
            set.priors);
}

TEST(Learner, OverrulesAPriorThatIsSureAndWrong) {
  const Clusters set(300, 0.15, {0, 0, 2});
  EXPECT_GT(set.score(fit_calibrated(set.learner(), set.first(12))).right, 0.98);
}

TEST(Learner, LearnsFromOneExampleOfEachClass) {
  const Clusters set(300, 0.1, {0, 0, 0});
  const Clusters::Score score = set.score(fit_calibrated(set.learner(), set.first(3)));
  EXPECT_GT(score.right, 0.95);
  EXPECT_GT(score.certainty, 0.6);
}

TEST(Learner, KeepsAClassThatNoExampleShows) {
  const Clusters set(300, 0.15, {0, 1, 2});
  std::vector<Example> examples;
  std::ranges::copy_if(set.first(30), std::back_inserter(examples),
                       [](const Example& one) { return one.target[2] == 0; });
  EXPECT_EQ(set.score(fit_calibrated(set.learner(), examples)).right, 1);
}

TEST(Learner, AveragesConflictingTargetsByTheirWeights) {
  const std::vector<float> vector = {1, 0};
  const std::vector<Example> examples = {{vector, {0, 0}, {1, 0}, 300}, {vector, {0, 0}, {0.2F, 0.8F}, 100}};
  const std::vector<float> logits = Learner(2, {1}, {vector, 2}).fit(examples).logits(examples[0]);
  EXPECT_NEAR(softmax_rows(logits, 2)[0], (300 + 0.2 * 100) / 400, 0.01);
}

TEST(Learner, IsAboutAsSureAsItIsRight) {
  const Clusters set(3'000, 0.7, {0, 0, 0});
  const Clusters::Score raw = set.score(set.learner().fit(set.first(60)));
  const Clusters::Score calibrated = set.score(fit_calibrated(set.learner(), set.first(60)));
  EXPECT_EQ(calibrated.right, raw.right);
  EXPECT_LT(std::abs(calibrated.certainty - calibrated.right), std::abs(raw.certainty - raw.right));
  EXPECT_NEAR(calibrated.certainty, calibrated.right, 0.08);
}

TEST(Revision, SpreadsCorrectionsToLikeItems) {
  const Clusters set(300, 0.15, {0, 0, 2});
  const std::optional<LearnedClassifier> revised = revise_answers(set.learner(), set.first(15), set.last(60));
  ASSERT_TRUE(revised);
  EXPECT_GT(set.score(*revised).right, 0.95);
}

TEST(Revision, NeedsMoreThanOneCorrection) {
  const Clusters set(300, 0.15, {0, 0, 2});
  for (const std::size_t checks : {0U, 1U, 4U})
    EXPECT_FALSE(revise_answers(set.learner(), set.first(checks), set.last(60)));
}

TEST(Revision, CorrectionsAloneDoNotOverturnAnswersThatTheEmbeddingCannotExplain) {
  const Clusters set(300, 100, {0, 1, 2});
  std::vector<Example> corrections(set.items.begin(), set.items.begin() + 9);
  for (Example& one : corrections) std::ranges::rotate(one.priors, one.priors.begin() + 1);
  const std::optional<LearnedClassifier> revised = revise_answers(set.learner(), corrections, set.last(120));
  EXPECT_GT(revised ? set.score(*revised).right : 1, 0.95);
}

TEST(Revision, DoubtsPlantedLabelsMost) {
  Clusters set(90, 0.2, {0, 0, 0});
  const std::vector<std::size_t> planted = {4, 17, 63};
  for (const std::size_t place : planted) set.items[place].target = certain_target((place + 1) % 3, 3);
  const CrossValidation validation = set.learner().cross_validate(set.items);
  std::vector<std::size_t> order(set.items.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  std::ranges::sort(order, std::greater(), [&](std::size_t place) {
    const Example& item = set.items[place];
    return doubt_about(likeliest(item.target), softmax_rows(validation.without(place).logits(item), 3));
  });
  order.resize(planted.size());
  EXPECT_TRUE(std::ranges::is_permutation(order, planted));
}

}  // namespace
}  // namespace ommat
