#include <gmock/gmock.h>

#include "engine/fixture.h"

namespace ommat::testing {
namespace {

using ::testing::HasSubstr;

std::vector<Request> mixed_requests() {
  const Picture first = as_picture(noise_image(1));
  const Picture second = as_picture(noise_image(2));
  std::vector<Request> requests = {asking({first, "What is this?"}),
                                   asking({first, "What is that?"}, 20),
                                   asking({"Look:", first}),
                                   asking({second, first, "Both"}),
                                   asking({std::string(300, 'x')}),
                                   asking({"Hi"}, 40),
                                   asking({"Hi"}, 40),
                                   asking({first, "What is this?"})};
  requests[0].lane = requests[5].lane = Lane::bulk;
  requests[6].sampling = {.temperature = 1.5, .seed = 3};
  return requests;
}

TEST(Scheduler, IsBatchInvariant) {
  const std::vector<Request> requests = mixed_requests();
  for (const Precision precision : {Precision::fast, Precision::f32}) {
    std::vector<Answer::Choice> alone;
    alone.reserve(requests.size());
    for (const Request& request : requests) alone.push_back(Rig({.kv_tokens = 1024}, precision).run(request).choice());

    // Roomy, then so tight that requests wait, pages are evicted and no embedding is kept.
    for (const SchedulerLimits& limits : {SchedulerLimits{.kv_tokens = 4096, .step_tokens = 128},
                                          SchedulerLimits{.kv_tokens = 520, .embedding_bytes = 0, .step_tokens = 7}}) {
      Rig rig(limits, precision, 2);
      for (const int steps_between : {0, 9}) {
        std::vector<const Watched*> together;
        for (const Request& request : requests) {
          together.push_back(&rig.add(request));
          rig.step(steps_between);
        }
        rig.finish();
        for (std::size_t i = 0; i < requests.size(); ++i) {
          ASSERT_EQ(together[i]->tokens(), requests[i].max_tokens);
          ASSERT_EQ(together[i]->choice().scores, alone[i].scores) << "request " << i;
          ASSERT_EQ(together[i]->choice().text, alone[i].text);
        }
      }
      EXPECT_EQ(rig.scheduler.stats().prefixes.pinned, 0);
      EXPECT_EQ(rig.scheduler.stats().prefixes.evicted > 0, limits.kv_tokens == 520);
    }
  }
}

TEST(Scheduler, MovesAllStreamsInOneStep) {
  Rig rig;
  const std::vector<const Watched*> streams = {&rig.add(asking({"a"})), &rig.add(asking({"b"})),
                                               &rig.add(asking({"c"}))};
  rig.step(3);
  for (const Watched* stream : streams) EXPECT_EQ(stream->tokens(), 3);
}

TEST(Scheduler, PrefillsInChunksWhileAStreamGoesOn) {
  Rig rig({.kv_tokens = 4096, .step_tokens = 50, .drafts = false});
  const Watched& stream = rig.add(asking({"a"}, 900));
  rig.step(1);
  const Watched& reader = rig.add(asking({as_picture(noise_image(1)), std::string(300, 'x')}));
  for (std::size_t steps = 1; reader.tokens() == 0; rig.step(1)) ASSERT_EQ(stream.tokens(), std::min(steps++, 900UL));
  EXPECT_GT(stream.tokens(), 5 * kSquareTiles);  // five slices a tile
}

TEST(Scheduler, PrefillsLessAtOnceWhileAStreamWaits) {
  const SchedulerLimits limits{.kv_tokens = 4096};
  const auto first_chunk = [](Rig& rig) {
    const std::size_t before = rig.scheduler.stats().prefixes.resident;
    rig.add(asking({std::string(300, 'x')}));
    rig.step(1);
    return rig.scheduler.stats().prefixes.resident - before;
  };
  Rig idle(limits);
  EXPECT_EQ(first_chunk(idle), limits.step_tokens);
  Rig streaming(limits);
  streaming.add(asking({"a"}, 900));
  streaming.step(1);
  EXPECT_EQ(first_chunk(streaming), limits.step_tokens_beside_streams + 1);
}

TEST(Scheduler, ABulkStreamMovesOnlyWithPrefillWhilePromptsAreRead) {
  Rig rig({.kv_tokens = 4096, .step_tokens = 1000});
  Request first = asking({"a"}, 900);
  Request second = asking({as_picture(noise_image(1))});
  first.lane = second.lane = Lane::bulk;
  const Watched& stream = rig.add(first);
  rig.step(1);
  const Watched& reader = rig.add(second);
  while (reader.tokens() == 0) rig.step(1);
  EXPECT_EQ(stream.tokens(), 2);  // the picture's prompt is one chunk
  rig.step(3);
  EXPECT_EQ(stream.tokens(), 5);
  EXPECT_EQ(reader.tokens(), 4);
}

TEST(Scheduler, DoesNotEncodeATileWhosePrefixIsCached) {
  Rig rig({.kv_tokens = 4096, .embedding_bytes = 0});
  const Request request = asking({as_picture(noise_image(1)), "Hi"});
  const Usage cold = rig.run(request).usage();
  EXPECT_EQ(cold.cached_tokens, 0);
  EXPECT_EQ(cold.media_tokens_encoded, kSquareTiles * kTileTokens);
  const Usage warm = rig.run(request).usage();
  EXPECT_EQ(warm.cached_tokens, warm.prompt_tokens - 1);
  EXPECT_EQ(warm.media_tokens_encoded, 0);
}

TEST(Scheduler, ReusesEmbeddingsBehindOtherText) {
  Rig rig;
  rig.run(asking({as_picture(noise_image(1))}));
  const Watched& again = rig.run(asking({"Look:", as_picture(noise_image(1))}));
  EXPECT_EQ(again.usage().media_tokens, kSquareTiles * kTileTokens);
  EXPECT_EQ(again.usage().media_tokens_encoded, 0);
  EXPECT_EQ(again.answer.end.timings.encode, Duration::zero());
}

TEST(Scheduler, EncodesOnlyAChangedTileAndTheOverview) {
  Rig rig;
  Image image = noise_image(1);
  rig.run(asking({as_picture(image)}));
  for (int y = 50; y < 70; ++y) std::fill_n(image.row(y) + 150, 60, 0);
  EXPECT_EQ(rig.run(asking({as_picture(image)})).usage().media_tokens_encoded, 2 * kTileTokens);
}

TEST(Scheduler, FourQuestionsAtOnceEncodeAndPrefillAPictureOnce) {
  Rig rig;
  std::vector<const Watched*> all;
  for (const char* question : {"a", "b", "c", "d"})
    all.push_back(&rig.add(asking({as_picture(noise_image(1)), question})));
  rig.finish();
  EXPECT_EQ(rig.scheduler.stats().embeddings.computed, kSquareTiles);
  // Each has only its letter and the template's 12 closing tokens to itself.
  for (std::size_t i = 1; i < all.size(); ++i)
    EXPECT_EQ(all[i]->usage().cached_tokens, all[i]->usage().prompt_tokens - 12);
}

TEST(Scheduler, SaltsShareNothing) {
  Rig rig;
  Request request = asking({as_picture(noise_image(1))});
  rig.run(request);
  request.cache_salt = "another";
  const Usage usage = rig.run(request).usage();
  EXPECT_EQ(usage.cached_tokens, 0);
  EXPECT_EQ(usage.media_tokens_encoded, usage.media_tokens);
}

TEST(Scheduler, CancelsWithinAStepAtAnyMomentAndAnotherTakesOver) {
  const Request request = asking({as_picture(noise_image(1))}, 30);
  const Answer::Choice wanted = Rig().run(request).choice();
  for (int steps = 0; steps < 105; steps += 7) {
    Rig rig;
    Watched& leaver = rig.add(request);
    const Watched& stayer = rig.add(request);
    rig.step(steps);
    leaver.stop.request_stop();
    rig.step(1);
    ASSERT_EQ(leaver.error.value().fault(), Fault::cancelled);
    rig.finish();
    ASSERT_EQ(leaver.endings, 1);
    ASSERT_EQ(stayer.choice().scores, wanted.scores);
    ASSERT_EQ(rig.scheduler.stats().prefixes.pinned, 0);
  }
}

TEST(Scheduler, StoresNothingOfATileThatNobodyWants) {
  Rig rig;
  Watched& leaver = rig.add(asking({as_picture(noise_image(1))}));
  rig.step(2);
  leaver.stop.request_stop();
  rig.step(1);
  EXPECT_TRUE(rig.scheduler.is_idle());
  EXPECT_EQ(rig.scheduler.stats().embeddings.computed, 0);
}

TEST(Scheduler, ARequestWaitsForRoomUnlessItCanNeverFit) {
  Rig rig({.kv_tokens = 100, .drafts = false});
  const Watched& first = rig.add(asking({"a"}, 60));
  const Watched& second = rig.add(asking({"b"}, 60));
  const Watched& huge = rig.add(asking({"c"}, 100));
  EXPECT_EQ(huge.error.value().fault(), Fault::context_exceeded);
  rig.step(60);
  EXPECT_EQ(first.tokens(), 60);
  EXPECT_EQ(second.tokens(), 0);
  rig.finish();
  EXPECT_EQ(second.tokens(), 60);
}

TEST(Scheduler, AnEmbeddingOfTheWrongSizeFailsOnlyItsRequest) {
  Rig rig;
  const Request request = asking({as_picture(noise_image(1))});
  Prompt prompt = rig.maker.validate(request);
  rig.maker.load_tiles(prompt, request);
  prompt.tiles[0].tokens = 8;
  const Watched& wrong = rig.add(request, prompt);
  const Watched& fine = rig.run(asking({"Hi"}));
  EXPECT_THAT(wrong.error.value().what(), ::testing::AllOf(HasSubstr("9 rows"), HasSubstr("8 rows")));
  EXPECT_EQ(fine.tokens(), 8);
}

Request in_bulk(Request request) {
  request.lane = Lane::bulk;
  return request;
}

TEST(Scheduler, AFullBulkLaneLeavesRoomAndTimeForAnInteractiveRequest) {
  Rig rig({.kv_tokens = 4096, .max_sequences = 4});
  for (std::uint64_t seed = 0; seed < 6; ++seed) rig.add(in_bulk(asking({as_picture(noise_image(seed))})));
  rig.step(2);  // in the middle of a tile
  EXPECT_EQ(rig.scheduler.stats().running.bulk, 3);
  EXPECT_EQ(rig.scheduler.stats().waiting.bulk, 3);

  Picture small = as_picture(noise_image(9));
  small.detail = Detail::low;
  const Watched& urgent = rig.add(asking({small}, 1));
  rig.step(6);  // five slices and one prefill
  EXPECT_EQ(urgent.endings, 1);
  EXPECT_EQ(rig.scheduler.stats().embeddings.computed, 1);
  rig.step(3);  // the paused tile goes on where it was
  EXPECT_EQ(rig.scheduler.stats().embeddings.computed, 2);
}

Request about_one_tile(std::uint64_t seed) {
  Picture picture = as_picture(noise_image(seed));
  picture.detail = Detail::low;
  return asking({picture}, 2);
}

TEST(Scheduler, BulkTilesGetAThreadEachAndInteractiveOnesTakeTurns) {
  for (const auto& [lane, tiles] : {std::pair{Lane::bulk, 3}, {Lane::interactive, 1}}) {
    Rig rig({.kv_tokens = 4096}, Precision::fast, 3);
    for (const std::uint64_t seed : {0, 0, 1, 2, 3}) {
      Request request = about_one_tile(seed);
      request.lane = lane;
      rig.add(request);
    }
    rig.step(5);  // five slices a tile
    EXPECT_EQ(rig.scheduler.stats().embeddings.computed, tiles);
    rig.finish();
    EXPECT_EQ(rig.scheduler.stats().embeddings.computed, 4);
  }
}

TEST(Scheduler, ABulkStepTakesAChunkOfEachOfSeveralPrompts) {
  Rig rig({.kv_tokens = 4096, .step_tokens = 50, .bulk_chunks = 3});
  for (const char letter : {'a', 'b', 'c', 'd'}) {
    Request request = in_bulk(asking({std::string(300, letter)}));
    request.cache_salt = letter;
    rig.add(request);
  }
  rig.step(1);
  EXPECT_EQ(rig.scheduler.stats().prefixes.resident, 3 * 50);
}

TEST(Scheduler, BulkWorkSideBySideGivesTheAnswersOfEachAlone) {
  for (const char* model : {"vision", "qwen3.5", "gemma-edge"}) {
    const SchedulerLimits limits{.kv_tokens = 4096, .slots = 2048, .step_tokens = 20, .bulk_chunks = 4};
    Rig alone(limits, Precision::fast, 1, model);
    Rig together(limits, Precision::fast, 4, model);
    std::vector<std::pair<const Watched*, const Watched*>> pairs;
    for (std::uint64_t seed = 0; seed < 7; ++seed) {
      Request request = in_bulk(about_one_tile(seed));
      if (seed % 2 == 0) {
        request.answer_choices = {"yes", "no", "not sure"};
        request.top_logprobs.reset();
        request.ignore_eos = false;
      }
      pairs.emplace_back(&alone.run(request), &together.add(request));
      together.step(seed % 3 == 2 ? 1 : 0);  // so that passes are at different layers
    }
    Watched& leaver = together.add(in_bulk(about_one_tile(7)));
    together.step(7);
    leaver.stop.request_stop();
    together.finish();
    for (const auto& [wanted, got] : pairs) {
      ASSERT_FALSE(got->error) << model << ": " << got->error->what();
      EXPECT_EQ(got->choice().scores, wanted->choice().scores) << model;
      EXPECT_EQ(got->answer.end.choice_scores.value_or(ChoiceScores()).probabilities,
                wanted->answer.end.choice_scores.value_or(ChoiceScores()).probabilities)
          << model;
    }
  }
}

TEST(Scheduler, ABulkRequestMayTakeAllOfAnIdleEngine) {
  EXPECT_EQ(Rig({.kv_tokens = 100}).run(in_bulk(asking({"a"}, 75))).tokens(), 75);
}

TEST(Scheduler, APinIsSharedNeverEvictedAndOutlivesAFailure) {
  Request request = asking({"Hi"});
  request.messages.insert(request.messages.begin(), {"system", {"You inspect parcels."}});
  const Answer::Choice wanted = Rig().run(request).choice();

  Rig rig({.kv_tokens = 150});
  const std::vector<TokenId> prefix = rig.maker.system_prefix("You inspect parcels.");
  ASSERT_EQ(prefix.size(), std::string("<system:You inspect parcels.>\nuser:").size());
  rig.scheduler.pin(prefix, rig.maker.format());
  for (const char* salt : {"a", "b"}) {
    rig.run(asking({salt}, 90));
    request.cache_salt = salt;
    const Watched& watched = rig.run(request);
    EXPECT_EQ(watched.usage().cached_tokens, prefix.size());
    EXPECT_EQ(watched.choice().scores, wanted.scores);
    rig.scheduler.fail_all(failure("a step broke off"));
  }
}

}  // namespace
}  // namespace ommat::testing
