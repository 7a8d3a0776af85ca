// The routes against a gateway that the test drives by hand, for what depends on the order of events or on time.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <deque>

#include "base/json.h"
#include "server/openai/api.h"

namespace ommat {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

const std::string kChat = R"({"messages":[{"role":"user","content":"Hi"}],"stream":true})";
const std::string kBackground = R"({"input":"Hi","background":true})";
const std::string kToken = "0123456789abcdef";

struct Client final : Reply {
  void set_headers(const ReplyHeaders& /*headers*/) override {}
  void send(int code, std::string /*content_type*/, std::string text) override {
    if (status != 0) return;
    status = code;
    body = std::move(text);
    ended = true;
  }
  void begin_stream() override { status = 200; }
  void write(std::string events) override { body += events; }
  void end_stream() override { ended = true; }
  [[nodiscard]] std::stop_token client_gone() const override { return gone.get_token(); }

  [[nodiscard]] std::string member(const char* pointer) const {
    return parse_json(body, "the answer").at(Json::json_pointer(pointer));
  }

  int status = 0;
  std::string body;
  bool ended = false;
  std::stop_source gone;
};

struct Work {
  void admit() { sink = std::exchange(on_admitted, nullptr)({.max_tokens = 100}); }
  void say(std::string text) const { sink(Delta{.text = std::move(text)}); }
  void finish() const {
    sink(ChoiceEnded{});
    sink(Finished{});
  }

  Request request;
  std::stop_token stop;
  OnAdmitted on_admitted;
  EventSink sink;
};

struct HandGateway final : Gateway {
  [[nodiscard]] std::string model_name() const override { return "maker/model"; }
  [[nodiscard]] const Embedder* embedder() const override { return nullptr; }
  void embed(const Exchange&, Request, OnEmbedded) override { FAIL() << "it has no embedder"; }
  void count_tokens(const Exchange&, Request, OnCounted) override { FAIL() << "it counts no tokens"; }
  void count(const Exchange& /*exchange*/) override { ++counted; }
  void submit(const Exchange& /*exchange*/, Request request, std::stop_token stop, OnAdmitted on_admitted) override {
    ++counted;
    work.push_back({std::move(request), std::move(stop), std::move(on_admitted)});
    if (admits) work.back().admit();
  }

  bool admits = true;
  int counted = 0;
  std::deque<Work> work;
};

class Routes : public testing::Test {
 protected:
  // Every call of every test must count exactly once.
  std::shared_ptr<Client> call(Incoming incoming) {
    const auto client = std::make_shared<Client>();
    const int before = gateway.counted;
    try {
      api.handle({std::move(incoming), {caller}, client});
    } catch (const std::exception& thrown) {
      client->send_error(to_http_error(thrown));
    }
    EXPECT_EQ(gateway.counted, before + 1);
    return client;
  }

  auto respond(std::string body) { return call({.method = "POST", .path = "/v1/responses", .body = std::move(body)}); }
  auto retrieve(const std::string& id, Incoming::Fields query = {}) {
    return call({.method = "GET", .path = "/v1/responses/" + id, .query = std::move(query)});
  }

  auto chat(Incoming::Fields headers = {}) {
    return call({.method = "POST", .path = "/v1/chat/completions", .headers = std::move(headers), .body = kChat});
  }
  auto keyed() { return chat({{"ommat-stream-key", kToken}}); }
  auto resume(int last) { return chat({{"ommat-stream-key", kToken}, {"last-event-id", std::to_string(last)}}); }

  static std::string with_input(std::size_t bytes) {
    return to_text({{"input", std::string(bytes, 'x')}, {"background", true}});
  }

  std::string stored(std::size_t bytes) {
    const std::string id = respond(with_input(bytes))->member("/id");
    work().finish();
    return id;
  }

  Work& work() { return gateway.work.back(); }

  std::string caller = "a";
  HandGateway gateway;
  OpenAiApi api{gateway, {.max_age = 1h, .max_bytes = kMiB}};
};

TEST_F(Routes, CountsCallsThatGoNowhere) {
  EXPECT_EQ(respond("{")->status, 400);
  EXPECT_EQ(call({.method = "GET", .path = "/v1/responses"})->status, 405);
  EXPECT_EQ(call({.method = "GET", .path = "/v1/nothing"})->status, 404);
  EXPECT_EQ(call({.method = "GET", .path = "/v1/models/maker%2Fmodel"})->member("/id"), "maker/model");
  EXPECT_TRUE(gateway.work.empty());
}

TEST_F(Routes, FlexIsTheBulkLane) {
  respond(R"({"input":"Hi","service_tier":"flex"})");
  EXPECT_EQ(work().request.lane, Lane::bulk);
  respond(R"({"input":"Hi","service_tier":"priority"})");
  EXPECT_EQ(work().request.lane, Lane::interactive);
}

TEST_F(Routes, The200WaitsForAdmissionAndLaterFailuresAreEvents) {
  gateway.admits = false;
  const auto client = chat();
  EXPECT_EQ(client->status, 0);
  work().admit();
  work().sink(failure("the disk is gone"));
  EXPECT_EQ(client->status, 200);
  EXPECT_THAT(client->body, HasSubstr("\n\ndata: {\"error\":{\"message\":\"the disk is gone\""));
  EXPECT_THAT(client->body, testing::Not(HasSubstr("[DONE]")));
  EXPECT_TRUE(client->ended);
}

TEST_F(Routes, AClientThatLeavesStopsAllButAdmittedBackgroundWork) {
  chat()->gone.request_stop();
  EXPECT_TRUE(work().stop.stop_requested());
  respond(R"({"input":"Hi"})")->gone.request_stop();
  EXPECT_TRUE(work().stop.stop_requested());
  respond(R"({"input":"Hi","background":true,"stream":true})")->gone.request_stop();
  api.expire(Clock::now());
  api.expire(Clock::now() + 1min);
  EXPECT_FALSE(work().stop.stop_requested());
  gateway.admits = false;
  respond(kBackground)->gone.request_stop();
  EXPECT_TRUE(work().stop.stop_requested());
}

TEST_F(Routes, ReadersWhoJoinAtAnyTimeAndPlaceGetExactlyTheRest) {
  const std::string id = respond(kBackground)->member("/id");
  std::vector<std::pair<int, std::shared_ptr<Client>>> readers;
  const auto join = [&] {
    for (int last = 0; last < 13; ++last) {
      readers.emplace_back(last, retrieve(id, {{"stream", "true"}, {"starting_after", std::to_string(last)}}));
    }
  };
  for (const char* text : {"a", "b", "c"}) {
    join();
    work().say(text);
  }
  work().finish();
  join();

  const std::string whole = retrieve(id, {{"stream", "true"}})->body;
  EXPECT_THAT(whole, StartsWith("event: response.created\n"));
  for (const auto& [last, reader] : readers) {
    const std::size_t event = whole.find(fmt::format("\"sequence_number\":{}", last));
    EXPECT_EQ(reader->body, event == std::string::npos ? "" : whole.substr(whole.find("\n\n", event) + 2)) << last;
    EXPECT_TRUE(reader->ended);
  }
}

TEST_F(Routes, CancellingKeepsWhatWasSaidAndEndsTheReaders) {
  const std::string id = respond(kBackground)->member("/id");
  EXPECT_EQ(retrieve(id)->member("/status"), "queued");
  work().say("so far");
  EXPECT_EQ(retrieve(id)->member("/status"), "in_progress");
  const auto reader = retrieve(id, {{"stream", "true"}});
  EXPECT_EQ(call({.method = "POST", .path = "/v1/responses/" + id + "/cancel"})->member("/status"), "cancelled");
  EXPECT_TRUE(work().stop.stop_requested());
  EXPECT_TRUE(reader->ended);
  work().say(" and too late");
  work().sink(cancelled());
  EXPECT_EQ(retrieve(id)->member("/output/0/content/0/text"), "so far");
  EXPECT_EQ(respond(to_text({{"input", "And?"}, {"previous_response_id", id}}))->status, 400);
}

TEST_F(Routes, DeletingARunningResponseStopsIt) {
  const std::string id = respond(kBackground)->member("/id");
  EXPECT_EQ(call({.method = "DELETE", .path = "/v1/responses/" + id})->status, 200);
  EXPECT_TRUE(work().stop.stop_requested());
  EXPECT_EQ(retrieve(id)->status, 404);
}

TEST_F(Routes, OnlyEndedResponsesAge) {
  const Instant start = Clock::now();
  const std::string ended = stored(1);
  const std::string running = respond(kBackground)->member("/id");
  api.expire(start + 59min);
  EXPECT_EQ(retrieve(ended)->status, 200);
  api.expire(Clock::now() + 1h);
  EXPECT_EQ(retrieve(ended)->status, 404);
  EXPECT_EQ(retrieve(running)->status, 200);
}

TEST_F(Routes, TheKeyThatHoldsMostLosesItsOldest) {
  const std::string quiet = stored(100 * kKiB);
  caller = "b";
  const std::vector<std::string> busy = {stored(400 * kKiB), stored(400 * kKiB), stored(400 * kKiB)};
  EXPECT_EQ(retrieve(busy[0])->status, 404);
  EXPECT_EQ(retrieve(busy[1])->status, 200);
  EXPECT_EQ(retrieve(busy[2])->status, 200);
  caller = "a";
  EXPECT_EQ(retrieve(quiet)->status, 200);
}

TEST_F(Routes, ARefusedRequestEvictsNothingAndLeavesNothing) {
  const std::string id = stored(600 * kKiB);
  gateway.admits = false;
  const auto refused = respond(with_input(600 * kKiB));
  gateway.work.pop_back();
  EXPECT_EQ(refused->status, 0);  // the answer is the gateway's to give
  EXPECT_EQ(refused.use_count(), 1);
  EXPECT_EQ(retrieve(id)->status, 200);
}

TEST_F(Routes, RunningResponsesThatFillTheBudgetRefuseNewOnesAndCannotOutgrowIt) {
  EXPECT_EQ(respond(with_input(kMiB))->member("/error/code"), "too_large_to_store");
  const std::string id = respond(with_input(900 * kKiB))->member("/id");
  EXPECT_EQ(respond(with_input(200 * kKiB))->status, 503);
  for (int i = 0; i < 200; ++i) work().say(std::string(kKiB, 'y'));
  EXPECT_TRUE(work().stop.stop_requested());
  EXPECT_EQ(retrieve(id)->member("/status"), "failed");
  EXPECT_EQ(respond(with_input(200 * kKiB))->status, 200);
}

TEST_F(Routes, AKeyedStreamIsResumedWithoutNewWork) {
  const auto first = keyed();
  work().say("a");
  first->gone.request_stop();
  work().say("b");
  const auto second = resume(2);
  const auto again = keyed();
  work().finish();
  EXPECT_EQ(gateway.work.size(), 1);
  EXPECT_THAT(first->body, StartsWith("id: 1\ndata: {"));
  EXPECT_THAT(second->body, StartsWith("id: 3\ndata: {"));
  EXPECT_THAT(second->body, EndsWith("id: 5\ndata: [DONE]\n\n"));
  EXPECT_EQ(again->body, first->body + second->body);

  api.expire(Clock::now() + 10s);
  EXPECT_EQ(resume(2)->status, 404);
}

TEST_F(Routes, AKeyedStreamGetsTenSecondsAfterEachDrop) {
  const Instant start = Clock::now();
  keyed()->gone.request_stop();
  api.expire(start);
  api.expire(start + 9s);
  const auto back = resume(1);
  api.expire(start + 30s);
  back->gone.request_stop();
  api.expire(start + 31s);
  api.expire(start + 40s);
  EXPECT_FALSE(work().stop.stop_requested());
  api.expire(start + 41s);
  EXPECT_TRUE(work().stop.stop_requested());
  EXPECT_EQ(resume(1)->status, 404);
}

TEST_F(Routes, ADeletedStreamStopsAndItsKeyIsFreeAgain) {
  keyed();
  EXPECT_EQ(call({.method = "DELETE", .path = "/v1/chat/streams/" + kToken})->status, 200);
  EXPECT_TRUE(work().stop.stop_requested());
  EXPECT_EQ(resume(1)->status, 404);
  keyed();
  gateway.work.front().sink(cancelled());
  EXPECT_EQ(gateway.work.size(), 2);
  EXPECT_FALSE(resume(1)->ended);
}

TEST_F(Routes, ARetryDuringAdmissionSharesItsFate) {
  gateway.admits = false;
  keyed();
  const auto refused = keyed();
  gateway.work.clear();
  EXPECT_EQ(refused->status, 503);

  keyed()->gone.request_stop();
  const auto admitted = keyed();
  EXPECT_EQ(admitted->status, 0);
  ASSERT_EQ(gateway.work.size(), 1);
  work().admit();
  work().finish();
  EXPECT_THAT(admitted->body, EndsWith("id: 3\ndata: [DONE]\n\n"));
}

}  // namespace
}  // namespace ommat
