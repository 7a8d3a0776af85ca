#include <gmock/gmock.h>

#include <cmath>
#include <limits>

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
  const Belief belief = scored.answer.end.belief.value();

  std::vector<double> wanted;
  double all = 0;
  for (const std::vector<std::string>& spellings : spellings_of(choices)) {
    double& sum = wanted.emplace_back();
    for (const std::string& spelling : spellings) sum += probability_of_saying(rig, spelling);
    all += sum;
  }
  EXPECT_NEAR(belief.mass / all, 1, 0.005);
  for (std::size_t i = 0; i < choices.size(); ++i) EXPECT_NEAR(belief.probabilities[i] * all / wanted[i], 1, 0.005);
  EXPECT_EQ(scored.choice().text, choices[static_cast<std::size_t>(std::ranges::max_element(wanted) - wanted.begin())]);
  EXPECT_EQ(scored.endings, 1);
}

TEST(Choices, HaveTheSameBitsInAnyCompanyAndInShortSteps) {
  const Request request = choosing({"the sky", "the sea", "<|end|>", std::string(kMaxAnswerChoiceBytes, 'z')});
  const Belief alone = Rig().run(request).answer.end.belief.value();

  Rig crowded({.kv_tokens = 4096, .step_tokens = 7}, Precision::fast, 3);
  crowded.add(asking({"a stream"}, 60));
  crowded.add(choosing({"yes", "no"}, 2));
  const Watched& first = crowded.add(request);
  const Watched& second = crowded.add(request);
  crowded.finish();
  EXPECT_EQ(first.answer.end.belief, alone);
  EXPECT_EQ(second.answer.end.belief, alone);
  EXPECT_EQ(first.usage().media_tokens_encoded + second.usage().media_tokens_encoded, kSquareTiles * kTileTokens);
  EXPECT_EQ(crowded.scheduler.stats().prefixes.pinned, 0);
}

}  // namespace
}  // namespace ommat::testing
