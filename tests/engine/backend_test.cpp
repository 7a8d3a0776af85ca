#include <new>
#include <utility>

#include "engine/engine.h"
#include "engine/fixture.h"
#include "engine/local_backend.h"
#include "engine/stop_strings.h"
#include "support/errors.h"

namespace ommat::testing {
namespace {

std::unique_ptr<Backend> open_tiny(const EngineOptions& options = {.threads = 2}) {
  return open_local_backend(tiny_model("vision"), "tiny", options);
}

AnswerReader start(Backend& backend, const Request& request, const std::stop_token& stop = {}) {
  const std::unique_ptr<Ticket> ticket = backend.validate(request);
  ticket->load({});
  AnswerReader reader;
  ticket->start(ticket->max_tokens(), reader.sink(), stop);
  return reader;
}

TEST(Engine, AnArrivalBehindOneThatRanOutOfMemoryStillGetsItsLastEvent) {
  const ModelFiles files(tiny_model("vision"));
  std::vector<AnswerReader> readers(2);
  std::vector<std::unique_ptr<Sequence>> arrivals;
  Engine engine(files, {.kv_bytes = kMiB}, {});
  const Request request = asking({"Hi"});
  for (AnswerReader& reader : readers) {
    Prompt prompt = engine.maker().validate(request);
    prompt.tokens.back() = static_cast<TokenId>(engine.vocabulary());  // so the scheduler calls the sink at once
    const auto sink = [read = reader.sink(), fails = std::make_shared<bool>(arrivals.empty())](Event event) {
      if (std::exchange(*fails, false)) throw std::bad_alloc();
      read(std::move(event));
    };
    arrivals.push_back(
        std::make_unique<Sequence>(request, 0, std::move(prompt), engine.maker().format(), sink, std::stop_token()));
  }
  engine.submit(std::move(arrivals));
  for (AnswerReader& reader : readers) EXPECT_THAT([&] { reader.read(); }, fails_with("memory"));
}

TEST(LocalBackend, EachChoiceIsTheAnswerOfItsSeedAndThePromptIsReadOnce) {
  const auto backend = open_tiny();
  Request request = asking({as_picture(noise_image(1))});
  request.sampling = {.temperature = 2, .seed = 40};
  request.choices = 3;
  const Answer all = start(*backend, request).read();
  EXPECT_EQ(all.end.usage.completion_tokens, 3 * 8);
  EXPECT_EQ(all.end.usage.cached_tokens, 0);
  EXPECT_EQ(all.end.usage.media_tokens_encoded, kSquareTiles * kTileTokens);
  EXPECT_NE(all.choices.at(0).scores, all.choices.at(1).scores);

  request.choices = 1;
  request.sampling.seed = 42;
  EXPECT_EQ(start(*backend, request).read().choices.front().scores, all.choices.at(2).scores);
}

TEST(LocalBackend, ServesManyThreadsAtOnce) {
  const auto backend = open_tiny({.threads = 2, .max_sequences = 3});
  const Request request = asking({as_picture(noise_image(1)), "Hi"});
  const Answer wanted = start(*open_tiny(), request).read();
  std::vector<Answer> answers(8);
  {
    std::vector<std::jthread> callers;
    callers.reserve(answers.size());
    for (Answer& answer : answers) callers.emplace_back([&] { answer = start(*backend, request).read(); });
  }
  for (const Answer& answer : answers) EXPECT_EQ(answer.choices.front().scores, wanted.choices.front().scores);
}

TEST(LocalBackend, AStopStringEndsTheAnswerBeforeIt) {
  const auto backend = open_tiny();
  // The bias and the constraint make it say c, b, a in turn.
  Request request = asking({"Hi"}, 3);
  request.sampling = {.bias = {{'a', 40}, {'b', 70}, {'c', 100}}};
  request.constraint = [] {
    struct NoRepeat : Constraint {
      void mask(std::span<float> logits) override {
        for (const TokenId token : said) logits[token] = -1e9;
      }
      void accept(TokenId token) override { said.push_back(token); }
      std::vector<TokenId> said;
    };
    return std::make_unique<NoRepeat>();
  };
  const auto answer = [&](const std::string& stop) {
    request.stop = {stop};
    const Answer::Choice choice = start(*backend, request).read().choices.front();
    return std::pair{choice.text, choice.reason};
  };
  EXPECT_EQ(answer("ba"), std::pair(std::string("c"), FinishReason::stop));
  EXPECT_EQ(answer("bax"), std::pair(std::string("cba"), FinishReason::length));
}

TEST(LocalBackend, RefusesWhatKvMemoryCanNeverHoldFromHeadersAlone) {
  constexpr std::size_t kPageBytes = 3 * 2 * 2 * 32 * 2;  // layers, heads, K and V, padded size, 16 bits
  const auto backend = open_tiny({.kv_bytes = 100 * kPageBytes});
  EXPECT_THAT([&] { return backend->validate(asking({as_picture(noise_image(1))})); }, fails_with("context holds 100"));
  const auto ticket = backend->validate({.messages = {{"user", {"Hi"}}}});
  EXPECT_EQ(ticket->prompt_tokens() + ticket->max_tokens(), 100);
}

TEST(LocalBackend, CancelsARequestThatWaitsForItsBatchAndAllAtItsEnd) {
  auto backend = open_tiny({.batcher = {.max_wait = std::chrono::hours(1)}});
  const std::stop_source stop;
  AnswerReader leaver = start(*backend, asking({"a"}), stop.get_token());
  AnswerReader stayer = start(*backend, asking({"b"}));
  stop.request_stop();
  EXPECT_THAT([&] { leaver.read(); }, fails_with("interrupted"));
  backend.reset();
  EXPECT_THAT([&] { stayer.read(); }, fails_with("interrupted"));
}

TEST(StopStrings, AgreeWithAPlainSearchHoweverTheTextIsCut) {
  Random random(1);
  const auto word = [&](std::size_t length) {
    std::string text(length, 'a');
    for (char& letter : text) letter = static_cast<char>('a' + random.below(3));
    return text;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::vector<std::string> stops = {word(2 + random.below(4)), word(2 + random.below(4))};
    const std::string text = word(random.below(20));
    std::string wanted;
    std::size_t matched = 0;
    while (matched == 0 && wanted != text) {
      wanted += text[wanted.size()];
      for (const std::string& stop : stops) matched = std::max(matched, wanted.ends_with(stop) ? stop.size() : 0);
    }

    StopStrings filter(stops);
    std::string passed;
    for (std::size_t at = 0, step = 0; at < text.size(); at += step)
      passed += filter.push(text.substr(at, step = 1 + random.below(6)));
    ASSERT_EQ(passed + filter.flush(), wanted.substr(0, wanted.size() - matched));
    ASSERT_EQ(filter.stopped(), matched != 0);
  }
}

}  // namespace
}  // namespace ommat::testing
