#include <gmock/gmock.h>

#include <limits>

#include "engine/fixture.h"

namespace ommat::testing {
namespace {

constexpr SchedulerLimits kWithoutDrafts{.kv_tokens = 4096, .drafts = false};

// Keeps an answer to lower-case letters, which a draft text can spell. It claims that `script` is forced.
class Letters final : public Constraint {
 public:
  explicit Letters(std::vector<TokenId> script, std::size_t fails_at)
      : script_(std::move(script)), fails_at_(fails_at) {}

  void mask(std::span<float> logits) override {
    if (said_ == fails_at_) throw bad_input("the grammar gave up");
    for (std::size_t token = 0; token < logits.size(); ++token) {
      if (!is_letter(token)) logits[token] = -std::numeric_limits<float>::infinity();
    }
  }
  void accept(TokenId) override { ++said_; }
  std::vector<TokenId> forced() override {
    return {script_.begin() + static_cast<std::ptrdiff_t>(std::min(said_, script_.size())), script_.end()};
  }

  std::function<bool(std::size_t)> is_letter;

 private:
  std::vector<TokenId> script_;
  std::size_t fails_at_;
  std::size_t said_ = 0;
};

Request spelling(const Rig& rig, std::uint64_t seed, const std::vector<TokenId>& forced = {},
                 std::size_t fails_at = SIZE_MAX) {
  Request request = asking({"Spell"}, 80);
  request.sampling = {.temperature = 2, .seed = seed, .presence_penalty = 0.5, .repetition_penalty = 1.2F};
  request.constraint = [=, &tokenizer = rig.maker.format().tokenizer()] {
    auto letters = std::make_unique<Letters>(forced, fails_at);
    letters->is_letter = [&tokenizer](std::size_t token) {
      const std::string_view bytes = tokenizer.bytes(static_cast<TokenId>(token));
      return bytes.size() == 1 && bytes[0] >= 'a' && bytes[0] <= 'z';
    };
    return letters;
  };
  return request;
}

std::vector<TokenId> tokens_of(const Watched& watched) {
  std::vector<TokenId> tokens;
  for (const TokenScores& scores : watched.choice().scores) tokens.push_back(scores.chosen.id);
  return tokens;
}

std::string with_errors(std::string text, std::size_t every) {
  for (std::size_t at = every; at < text.size(); at += every) text[at] = '#';
  return text;
}

int steps_to_finish(Rig& rig) {
  int steps = 0;
  for (; !rig.scheduler.is_idle(); ++steps) rig.step(1);
  return steps;
}

TEST(Drafts, SaveStepsAndChangeNoTokenOrProbability) {
  for (const Precision precision : {Precision::fast, Precision::f32}) {
    Rig plain(kWithoutDrafts, precision);
    const Watched& wanted = plain.run(spelling(plain, 1));
    EXPECT_EQ(wanted.usage().drafted_tokens, 0);

    Rig rig({.kv_tokens = 4096}, precision);
    Request request = spelling(rig, 1);
    request.draft_texts = {with_errors(wanted.choice().text, 19)};
    const Watched& drafted = rig.add(request);
    const int steps = steps_to_finish(rig);
    EXPECT_EQ(drafted.choice().scores, wanted.choice().scores);
    EXPECT_EQ(drafted.choice().text, wanted.choice().text);
    EXPECT_EQ(drafted.usage().completion_tokens, 80);
    EXPECT_EQ(drafted.usage().accepted_tokens, 80 - steps);
    EXPECT_GT(drafted.usage().accepted_tokens, 40);
    EXPECT_GT(drafted.usage().drafted_tokens, drafted.usage().accepted_tokens);
    // No rejected token is left behind.
    EXPECT_EQ(rig.scheduler.stats().prefixes.resident, plain.scheduler.stats().prefixes.resident);
    EXPECT_EQ(rig.scheduler.stats().prefixes.pinned, 0);
  }
}

// Equal answers share their pages, those of drafts too, while each takes back drafts of its own.
TEST(Drafts, LeaveTheCacheRightForOthersAndForTheNextTurn) {
  Rig plain(kWithoutDrafts);
  const std::vector<const Watched*> wanted = {&plain.run(spelling(plain, 1)), &plain.run(spelling(plain, 2))};
  const auto go_on = [&](Rig& rig) {
    const Request request = asking({"Spell"});
    Prompt prompt = rig.maker.validate(request);
    for (const TokenId token : tokens_of(*wanted[0])) prompt.tokens.push_back(token);
    const Watched& watched = rig.add(request, prompt);
    rig.finish();
    return &watched;
  };
  const Watched* next_turn = go_on(plain);

  for (const std::size_t kv_tokens : {4096, 330, 130}) {
    Rig rig({.kv_tokens = kv_tokens}, Precision::fast, 2);
    std::vector<const Watched*> together;
    for (std::size_t i = 0; i < 7; ++i) {
      Request request = spelling(rig, 1 + i % 2);
      request.draft_texts = {with_errors(wanted[i % 2]->choice().text, 11 + 3 * (i / 4))};
      together.push_back(&rig.add(request));
      rig.step(static_cast<int>(i % 4 * 9));
    }
    rig.finish();
    std::size_t rejected = 0;
    for (std::size_t i = 0; i < together.size(); ++i) {
      ASSERT_EQ(together[i]->choice().scores, wanted[i % 2]->choice().scores) << kv_tokens << ", request " << i;
      rejected += together[i]->usage().drafted_tokens - together[i]->usage().accepted_tokens;
    }
    EXPECT_GT(rejected, 10);
    const Watched* continued = go_on(rig);
    EXPECT_EQ(continued->usage().cached_tokens, continued->usage().prompt_tokens - 1);
    EXPECT_EQ(continued->choice().scores, next_turn->choice().scores);
    EXPECT_EQ(rig.scheduler.stats().prefixes.pinned, 0);
  }
}

TEST(Drafts, EndWhereTheAnswerDoes) {
  Rig rig;
  const Watched& whole = rig.run(spelling(rig, 3));
  const std::string& text = whole.choice().text;
  for (std::size_t length = 20; length < 26; ++length) {
    Request request = spelling(rig, 3, tokens_of(whole));
    request.stop = {text.substr(length, 6)};
    const Watched& stopped = rig.run(request);
    EXPECT_EQ(stopped.choice().text, text.substr(0, length));
    EXPECT_EQ(stopped.usage().completion_tokens, length + 6);

    request.stop.clear();
    request.max_tokens = length;
    const Watched& cut = rig.run(request);
    EXPECT_EQ(cut.choice().text, text.substr(0, length));
    EXPECT_EQ(cut.usage().accepted_tokens, cut.usage().drafted_tokens);
    EXPECT_GT(cut.usage().accepted_tokens, length * 2 / 3);

    const Watched& failed = rig.run(spelling(rig, 3, tokens_of(whole), length));
    EXPECT_EQ(failed.choice().text, text.substr(0, length));
    EXPECT_TRUE(failed.error);
    EXPECT_EQ(failed.endings, 1);
  }
  EXPECT_EQ(rig.scheduler.stats().prefixes.pinned, 0);
}

TEST(Drafts, HoldNoTokenThatTheModelLacks) {
  Rig rig;
  const std::vector<TokenId> beyond(80, std::numeric_limits<TokenId>::max());
  const Watched& watched = rig.run(spelling(rig, 4, beyond));
  EXPECT_EQ(watched.tokens(), 80);
  EXPECT_EQ(watched.choice().scores, rig.run(spelling(rig, 4)).choice().scores);
}

}  // namespace
}  // namespace ommat::testing
