#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "engine/fixture.h"
#include "engine/spellings.h"
#include "policy/sampler.h"

namespace ommat::testing {
namespace {

using ::testing::Contains;
using ::testing::IsSupersetOf;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

Request choosing(std::vector<std::string> choices, std::uint64_t picture = 1) {
  return {.messages = {{"user", {as_picture(noise_image(picture)), "which?"}}}, .answer_choices = std::move(choices)};
}

// Makes a sequence say `script`, and multiplies up what the model thought of each token.
class Dictation final : public Constraint {
 public:
  Dictation(std::vector<TokenId> script, double& probability) : script_(std::move(script)), probability_(probability) {}

  void mask(std::span<float> logits) override {
    probability_ *= std::exp(logits[script_.at(said_)] - log_sum_exp(logits));
    std::ranges::fill(logits, -std::numeric_limits<float>::infinity());
    logits[script_[said_]] = 0;
  }
  void accept(TokenId) override { ++said_; }

 private:
  std::vector<TokenId> script_;
  std::size_t said_ = 0;
  double& probability_;
};

double probability_of_saying(Rig& rig, const std::string& text) {
  const Tokenizer& tokenizer = rig.maker.format().tokenizer();
  std::vector<TokenId> script = tokenizer.encode(text + "<|end|>");
  double probability = 1;
  Request request = choosing({});
  request.max_tokens = script.size();
  request.constraint = [&] { return std::make_unique<Dictation>(script, probability); };
  rig.run(request);
  return probability;
}

TEST(Spellings, CoverSpacesCapitalsStopsAndHyphens) {
  const auto spellings = spellings_of(std::vector<std::string>{"t-shirt", "Été", "-1"});
  EXPECT_THAT(spellings[0], IsSupersetOf({"t-shirt", " T-shirt.", " T-Shirt", "t shirt.", " T Shirt"}));
  EXPECT_THAT(spellings[1], UnorderedElementsAre("Été", "Été.", " Été", " Été.", "été", "été.", " été", " été."));
  EXPECT_THAT(spellings[2], UnorderedElementsAre("-1", "-1.", " -1", " -1."));
}

TEST(Spellings, BelongToOneChoiceEach) {
  const auto spellings = spellings_of(std::vector<std::string>{"a", "A", "x-y", "x_y"});
  EXPECT_THAT(spellings[0], UnorderedElementsAre("a", "a.", " a", " a."));
  EXPECT_THAT(spellings[1], UnorderedElementsAre("A", "A.", " A", " A."));
  EXPECT_THAT(spellings[2], Contains("X-y"));
  EXPECT_THAT(spellings[2], Not(Contains("x y")));
  EXPECT_THAT(spellings[3], Not(Contains("x y")));
}

// "i" is the start of "is", so only the end of the answer tells them apart.
TEST(Choices, GetTheProbabilityOfSayingThemWholeInAnySpelling) {
  const std::vector<std::string> choices = {"i", "is", "7", "t"};
  Rig rig;
  const Watched& scored = rig.run(choosing(choices));
  const ChoiceScores choice_scores = scored.answer.end.choice_scores.value();

  std::vector<double> wanted;
  double all = 0;
  for (const std::vector<std::string>& spellings : spellings_of(choices)) {
    double& sum = wanted.emplace_back();
    for (const std::string& spelling : spellings) sum += probability_of_saying(rig, spelling);
    all += sum;
  }
  EXPECT_NEAR(choice_scores.mass / all, 1, 2e-4);
  for (std::size_t i = 0; i < choices.size(); ++i) EXPECT_NEAR(choice_scores.probabilities[i], wanted[i] / all, 1e-4);
  EXPECT_EQ(scored.choice().text, choices[static_cast<std::size_t>(std::ranges::max_element(wanted) - wanted.begin())]);
  EXPECT_EQ(scored.endings, 1);
}

// After any start of a spelling, it mostly goes on with a spelling or ends one. `spread` is that of its logits.
class MadeUpModel {
 public:
  MadeUpModel(const std::vector<std::string>& choices, const ChatFormat& format, std::uint64_t seed, double spread) {
    Random random(seed);
    for (const std::vector<std::string>& spellings : spellings_of(choices)) {
      auto& answers = answers_.emplace_back();
      for (const std::string& text : spellings) {
        std::vector<TokenId> said;
        for (const TokenId token : answers.emplace_back(format.tokenizer().encode(text + "<|end|>"))) {
          logits_.try_emplace(said, 320, -9.0F).first->second.at(token) = static_cast<float>(-spread * random.unit());
          said.push_back(token);
        }
      }
    }
  }

  // Returns how many nodes the scorer asked about.
  std::size_t answer(ChoiceScorer& scorer) const {
    std::size_t asked = 0;
    scorer.see(ChoiceScorer::kRoot, logits_.at({}));
    while (!scorer.settle()) {
      std::vector<TokenId> said;
      for (const ChoiceScorer::Node node : scorer.take_branch()) {
        said.push_back(scorer.token(node));
        if (scorer.has_seen(node)) continue;
        scorer.see(node, logits_.at(said));
        ++asked;
      }
    }
    return asked;
  }

  [[nodiscard]] std::vector<double> exhaustive_totals() const {
    std::vector<double> totals;
    for (const auto& answers : answers_) {
      double& total = totals.emplace_back();
      for (const std::vector<TokenId>& answer : answers) {
        double sum = 0;
        for (auto token = answer.begin(); token != answer.end(); ++token) {
          const std::vector<float>& logits = logits_.at({answer.begin(), token});
          sum += logits[*token] - log_sum_exp(logits);
        }
        total += std::exp(sum);
      }
    }
    return totals;
  }

  [[nodiscard]] std::size_t nodes() const { return logits_.size() - 1; }

 private:
  std::vector<std::vector<std::vector<TokenId>>> answers_;
  std::map<std::vector<TokenId>, std::vector<float>> logits_;
};

TEST(Choices, LeaveOutOnlyWhatCannotChangeAProbabilityByTheBound) {
  const std::vector<std::string> choices = {"cat", "car", "cart", "cow", "cub", "cod", "t-shirt", "1", "12", "dog"};
  const Rig rig;
  std::size_t asked = 0;
  std::size_t nodes = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const MadeUpModel model(choices, rig.maker.format(), seed, 4.0 + static_cast<double>(seed) / 2);
    ChoiceScorer scorer(choices, rig.maker.format());
    asked += model.answer(scorer);
    nodes += model.nodes();
    const ChoiceScores choice_scores = scorer.choice_scores();
    const std::vector<double> wanted = model.exhaustive_totals();
    const double all = std::reduce(wanted.begin(), wanted.end());
    ASSERT_NEAR(choice_scores.mass / all, 1, 1e-4) << seed;
    for (std::size_t i = 0; i < choices.size(); ++i) {
      ASSERT_NEAR(choice_scores.probabilities[i], wanted[i] / all, 1e-4) << seed;
      ASSERT_GT(choice_scores.probabilities[i], 0) << seed;  // users take its logarithm
    }
  }
  EXPECT_LT(asked, nodes * 9 / 10);
}

TEST(Choices, InBulkAreScoredInThePassOfTheNextPrompt) {
  const auto bulk = [](std::uint64_t picture) {
    Request request = choosing({"a", "b"}, picture);
    request.lane = Lane::bulk;
    return request;
  };
  Rig rig({.kv_tokens = 4096, .step_tokens = 1000});
  const Watched& first = rig.add(bulk(1));
  const Watched& second = rig.add(bulk(2));
  while (first.endings == 0) rig.step(1);
  EXPECT_EQ(rig.scheduler.stats().embeddings.computed, 2 * kSquareTiles);
  rig.finish();
  EXPECT_EQ(second.answer.end.choice_scores, Rig().run(choosing({"a", "b"}, 2)).answer.end.choice_scores);
}

TEST(Choices, AreBatchInvariantAtAnyChunkSize) {
  const Request request = choosing({"the sky", "the sea", "<|end|>", std::string(kMaxAnswerChoiceBytes, 'z')});
  const ChoiceScores alone = Rig().run(request).answer.end.choice_scores.value();

  Rig crowded({.kv_tokens = 4096, .step_tokens = 7}, Precision::fast, 3);
  crowded.add(asking({"a stream"}, 60));
  crowded.add(choosing({"yes", "no"}, 2));
  const Watched& first = crowded.add(request);
  const Watched& second = crowded.add(request);
  crowded.finish();
  EXPECT_EQ(first.answer.end.choice_scores, alone);
  EXPECT_EQ(second.answer.end.choice_scores, alone);
  EXPECT_EQ(first.usage().media_tokens_encoded + second.usage().media_tokens_encoded, kSquareTiles * kTileTokens);
  EXPECT_EQ(crowded.scheduler.stats().prefixes.pinned, 0);
}

}  // namespace
}  // namespace ommat::testing
