// The scheduler with decoders that can resume a prefix only where they kept its state or its window.
#include <gmock/gmock.h>

#include "engine/engine.h"
#include "engine/fixture.h"
#include "support/errors.h"

namespace ommat::testing {
namespace {

constexpr std::size_t kWindow = 48;
constexpr std::size_t kHeading = 10;  // a newline, the opening token, and "assistant", whose "is" is one token

Rig rig_of(const char* model, const SchedulerLimits& limits, int threads = 1) {
  return Rig(limits, Precision::fast, threads, model);
}

Picture small_picture(std::uint64_t seed) {
  Picture picture = as_picture(noise_image(seed));
  picture.detail = Detail::low;  // 64 tokens
  return picture;
}

Request with_system(Request request) {
  request.messages.insert(request.messages.begin(), {"system", {std::string(60, 's')}});
  return request;
}

std::vector<Request> overlapping_requests() {
  const Picture picture = small_picture(1);
  const std::string text = std::string(70, 'x') + std::string(70, 'y');
  std::vector<Request> requests = {asking({picture, "a"}),       asking({picture, "b"}, 20),
                                   asking({picture, "a"}),       asking({small_picture(2), "and", picture}),
                                   asking({text, "a"}),          asking({text, "b"}),
                                   asking({text.substr(0, 90)}), asking({"Hi"}, 70),
                                   asking({"Hi"}, 70),           with_system(asking({"a"})),
                                   with_system(asking({text})),  {.messages = {{"user", {picture, "b"}}}}};
  requests.back().answer_choices = {"abc", "abd", "a", "b"};
  requests[1].lane = requests[5].lane = Lane::bulk;
  requests[8].sampling = {.temperature = 1.5, .seed = 3};
  return requests;
}

void expect_the_same(const Watched& found, const Watched& wanted) {
  ASSERT_FALSE(found.error) << found.error->what();
  ASSERT_EQ(found.choice().scores, wanted.choice().scores);
  ASSERT_EQ(found.choice().text, wanted.choice().text);
  if (const auto& scores = wanted.answer.end.choice_scores) {
    ASSERT_EQ(found.answer.end.choice_scores.value().probabilities, scores->probabilities);
  }
}

// Requests come at random, some leave, and now and then a step breaks off.
void expect_batch_invariance(const char* model, std::size_t few_slots) {
  std::vector<Request> requests = overlapping_requests();
  Rig roomy = rig_of(model, {.kv_tokens = 4096, .slots = 4096});
  std::vector<const Watched*> alone;
  for (Request request : requests) {
    request.cache_salt = std::to_string(alone.size());
    alone.push_back(&roomy.run(request));
  }

  Random random(1);
  for (const SchedulerLimits& limits :
       {SchedulerLimits{.kv_tokens = 4096, .slots = 8 * few_slots},
        SchedulerLimits{.kv_tokens = 4096, .slots = few_slots, .step_tokens = 19},
        SchedulerLimits{.kv_tokens = 400, .slots = 2 * few_slots, .step_tokens = 50},
        SchedulerLimits{.kv_tokens = 4096, .slots = 8 * few_slots, .step_tokens = 19, .bulk_chunks = 5}}) {
    if (limits.bulk_chunks > 1) {
      for (Request& request : requests) request.lane = Lane::bulk;
    }
    Rig rig = rig_of(model, limits, 2);
    rig.scheduler.pin(rig.maker.system_prefix(std::string(60, 's')), rig.maker.format());
    for (int round = 0; round < 2; ++round) {
      std::vector<std::pair<Watched*, std::size_t>> together;
      for (int i = 0; i < 16; ++i) {
        const std::size_t which = random.below(requests.size());
        together.emplace_back(&rig.add(requests[which]), which);
        rig.step(static_cast<int>(random.below(2) * random.below(8)));
        if (random.below(8) == 0) together[random.below(together.size())].first->stop.request_stop();
      }
      rig.finish();
      for (const auto& [watched, which] : together) {
        SCOPED_TRACE(fmt::format("request {} with {} slots", which, limits.slots));
        if (!watched->stop.stop_requested()) expect_the_same(*watched, *alone[which]);
      }
      rig.add(requests[10]);
      rig.step(1);
      rig.scheduler.fail_all(failure("a step broke off"));
      const Watched& pinned = rig.run(requests[9]);
      EXPECT_GT(pinned.usage().cached_tokens, 60);
      expect_the_same(pinned, *alone[9]);
    }
  }
}

TEST(RecurrentState, IsBatchInvariant) { expect_batch_invariance("qwen3.5", 3); }
TEST(SlidingWindow, IsBatchInvariant) { expect_batch_invariance("gemma-edge", 3 * kWindow); }
TEST(SlidingWindow, IsBatchInvariantWithWholeTiles) { expect_batch_invariance("gemma-dense", 6 * kWindow); }

// How many of its prompt's tokens a request computes.
std::size_t computed_by(const Watched& watched) {
  return watched.usage().prompt_tokens - watched.usage().cached_tokens;
}

TEST(RecurrentState, IsSavedWhereAPictureAndAPromptEnd) {
  Rig rig = rig_of("qwen3.5", {.kv_tokens = 4096, .slots = 16, .embedding_bytes = 0});
  rig.run(asking({small_picture(1), "a"}));
  const Watched& other = rig.run(asking({small_picture(1), "b"}));
  EXPECT_EQ(computed_by(other), 3 + kHeading);  // the picture's closing token, the letter and the message's end
  EXPECT_EQ(other.usage().media_tokens_encoded, 0);
  EXPECT_EQ(computed_by(rig.run(asking({small_picture(1), "a"}))), 1);
}

TEST(RecurrentState, IsSavedWhereTheMessagesEnd) {
  Rig rig = rig_of("qwen3.5", {.kv_tokens = 4096, .slots = 16});
  Request request = asking({"Hi"});
  const std::size_t first = rig.run(request).usage().prompt_tokens;
  request.messages.push_back({"user", {"Hello?"}});  // so it parts from the first inside the answer's heading
  EXPECT_EQ(rig.run(request).usage().cached_tokens, first - kHeading);
}

TEST(RecurrentState, IsSavedAlongALongTextAndWhereTwoPromptsParted) {
  Rig rig = rig_of("qwen3.5", {.kv_tokens = 4096, .slots = 16});
  const std::string text(2100, 'x');
  rig.run(asking({text + "a"}));
  EXPECT_EQ(rig.run(asking({text + "b"})).usage().cached_tokens, 2048);
  EXPECT_EQ(computed_by(rig.run(asking({text + "c"}))), 2 + kHeading);
}

TEST(RecurrentState, QuestionsThatArriveTogetherPrefillAPictureOnce) {
  Rig rig = rig_of("qwen3.5", {.kv_tokens = 4096, .slots = 8, .step_tokens = 20});
  std::vector<const Watched*> all;
  for (const char* question : {"a", "b", "c", "d"}) all.push_back(&rig.add(asking({small_picture(1), question})));
  rig.finish();
  for (std::size_t i = 1; i < all.size(); ++i) EXPECT_LE(computed_by(*all[i]), 3 + kHeading);
}

TEST(RecurrentState, HalfOfTheSlotsAreLeftForSavedStates) {
  Rig rig = rig_of("qwen3.5", {.kv_tokens = 4096, .slots = 6});
  for (const char* question : {"a", "b", "c", "d", "e"}) rig.add(asking({question}));
  rig.step(3);
  EXPECT_EQ(rig.scheduler.stats().running.interactive, 3);
}

TEST(RecurrentState, ComesOutOfKvMemory) {
  const ModelFiles files(tiny_model("qwen3.5"));
  constexpr std::size_t kPageBytes = 2 * 2 * 2 * 32 * 2;  // full layers, heads, K and V, padded size, 16 bits
  constexpr std::size_t kHalf = 8 * kMiB / kPageBytes;
  EXPECT_NEAR(Engine(files, {.kv_bytes = 16 * kMiB}, {}).kv_tokens(), kHalf, kHalf / 100.0);
  EXPECT_THAT([&] { Engine(files, {.kv_bytes = 32 * kKiB}, {}); }, fails_with("recurrent states take"));
}

TEST(SlidingWindow, TakesNoMemoryForTheTokensBehindIt) {
  // Two sliding layers and a global one have keys and values, of 16 bits. A megabyte would hold 2,340 tokens of all.
  constexpr std::size_t kSlidingBytes = 2 * 32 * 2 * 2;
  constexpr std::size_t kGlobalBytes = 48 * 2 * 2;
  constexpr std::size_t kSlots = kMiB / (kSlidingBytes + kGlobalBytes) / 4;
  const Engine engine(ModelFiles(tiny_model("gemma-edge")), {.kv_bytes = kMiB, .max_sequences = 1}, {});
  EXPECT_EQ(engine.kv_tokens(), (kMiB - kSlots * kSlidingBytes) / kGlobalBytes);
}

TEST(SlidingWindow, APrefixResumesWhereItsWindowIsStillHeld) {
  Rig rig = rig_of("gemma-edge", {.kv_tokens = 4096, .slots = 200});
  const auto cached_of = [&](std::size_t length, const char* end) {
    return rig.run(asking({std::string(length, 'x') + end})).usage().cached_tokens;
  };
  EXPECT_EQ(cached_of(600, "a"), 0);
  EXPECT_GT(cached_of(600, "b"), 600);
  EXPECT_EQ(cached_of(300, "c"), 0);
}

}  // namespace
}  // namespace ommat::testing
