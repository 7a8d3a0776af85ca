#include "upstream/relay.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/ascii.h"
#include "base/pause.h"
#include "upstream/chat_body.h"
#include "upstream/choices.h"

namespace ommat::upstream {
namespace {

using namespace std::chrono_literals;

// A server without keep-alives is silent while a request waits in its queue.
constexpr auto kLongestSilence = 10min;
constexpr auto kFarewellTimeout = 1s;
// The first is at once and the waits double, so the last is 6.2 s after the break: an ommat waits for 10.
constexpr int kMaxResumes = 6;
constexpr auto kFirstResumeWait = 200ms;
constexpr std::chrono::milliseconds kLongestAskedWait = 5s;
constexpr std::uint64_t kMaxRetryAfterMs = 3'600'000;

// Whoever knows it may read or cancel the stream.
std::string new_stream_key() {
  std::random_device entropy;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", entropy(), entropy(), entropy(), entropy());
}

std::chrono::milliseconds retry_after(const HttpResponse& response) {
  const std::uint64_t seconds =
      std::min(ascii::to_number(response.header("retry-after")).value_or(0), kMaxRetryAfterMs);
  const std::uint64_t wait = ascii::to_number(response.header("retry-after-ms")).value_or(seconds * 1000);
  return std::chrono::milliseconds(std::min(wait, kMaxRetryAfterMs));
}

}  // namespace

Relay::Relay(HttpClient& client, Endpoint& server, const Errand& errand, std::stop_token stop)
    : client_(client),
      server_(server),
      errand_(errand),
      stop_(std::move(stop)),
      reader_(server, errand.request, errand.prompt_tokens, errand.sink) {}

Outcome Relay::run() {
  try {
    stream_key_ = new_stream_key();
    post_ = server_.request(HttpMethod::post, "/chat/completions");
    post_.headers.insert(
        {{"content-type", "application/json"}, {"accept", "text/event-stream"}, {"ommat-stream-key", stream_key_}});
    post_.body = body();
    post_.stall_timeout = kLongestSilence;
    post_.stop = stop_;
    post_.on_head = [this](const HttpResponse&) { answered_ = true; };
    post_.on_body = [this](ByteView piece) { take(piece); };
    return follow();
  } catch (const std::exception& thrown) {
    const Error error = as_error(thrown);
    const bool is_transient =
        !reader_.chose_otherwise() && (error.fault() == Fault::failure || error.fault() == Fault::overloaded);
    return {.last = error, .handed_on = reader_.handed_on(), .is_transient = is_transient};
  }
}

void Relay::abandon() {
  if (!std::exchange(left_working_, false) || done_ || !server_.gave_ids) return;
  try {
    HttpRequest farewell = server_.request(HttpMethod::remove, "/chat/streams/" + stream_key_);
    farewell.connect_timeout = farewell.stall_timeout = kFarewellTimeout;
    farewell.on_body = [](ByteView) { throw cancelled(); };
    client_.send(farewell);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the server gives up by itself soon
  }
}

std::string Relay::body() const {
  const Request& request = errand_.request;
  std::optional<std::size_t> cap = errand_.max_tokens;
  if (request.answer_choices.empty() || server_.is_ommat(stop_)) return chat_body(request, errand_.model, cap);
  if (cap) cap = std::max(*cap, tokens_for_choices(request.answer_choices));
  return chat_body(constrained_to_choices(request), errand_.model, cap);
}

Outcome Relay::follow() {
  while (true) {
    std::string cause = server_.name() + ": closed the stream before the answer's end; try again";
    try {
      const HttpResponse response = client_.send(post_);
      if (!response.ok() && !answered_) {
        left_working_ = false;
        return refused(response);
      }
      if (!response.ok() && response.status < 500 && response.status != 429) {
        left_working_ = false;
        return ended(fmt::format("{}: the stream broke and cannot be resumed (HTTP {}); try again", server_.name(),
                                 response.status));
      }
    } catch (const NetworkError& error) {
      cause = server_.quote(error.what());
      left_working_ = error.kind() == NetworkError::Kind::broken;
    }
    // Without the completion's id, a fresh answer could not be told from the rest of this one.
    const bool can_resume = parser_.can_resume() && reader_.has_completion_id();
    if (done_ || !can_resume || resumes_without_news_ == kMaxResumes) return ended(cause);
    const auto backoff = kFirstResumeWait * ((1 << resumes_without_news_) / 2);
    pause_for(std::max(backoff, std::min(parser_.retry().value_or(0ms), kLongestAskedWait)), stop_);
    ++resumes_without_news_;
    left_working_ = true;
    parser_.reconnect();
    post_.headers["last-event-id"] = std::to_string(*last_number_);
  }
}

void Relay::take(ByteView piece) {
  if (done_) throw NetworkError(NetworkError::Kind::broken, "more came after the end");
  std::vector<StreamEvent> events;
  try {
    events = parser_.push(as_text(piece));
  } catch (const Error& error) {
    throw failure("{}: {}; is it an OpenAI-compatible server?", server_.name(), error.what());
  }
  for (const StreamEvent& event : events) {
    if (event.number) {
      server_.gave_ids = true;
      last_number_ = event.number;
      resumes_without_news_ = 0;
    }
    if (event.data == "[DONE]") {
      done_ = true;
      post_.stall_timeout = kFarewellTimeout;  // a body that ends properly leaves its connection for the next request
      return;
    }
    if (!event.data.empty() && (event.type == "message" || event.type == "error")) reader_.read(event.data);
  }
}

Outcome Relay::refused(const HttpResponse& response) const {
  const Error error = server_.refusal(response);
  const int status = response.status;
  const bool is_transient = status == 408 || status == 429 || status >= 500;
  return {.last = error,
          .is_transient = is_transient && response.header("x-should-retry") != "false",
          .server_down = status == 502 || status == 504,
          .retry_after = retry_after(response)};
}

// No more will come. Once every choice has its finish reason, only the usage can be missing, and that is counted.
Outcome Relay::ended(const std::string& cause) const {
  if (reader_.all_choices_ended()) return {.last = reader_.finished()};
  return {.last = Error(Fault::failure, cause),
          .handed_on = reader_.handed_on(),
          .is_transient = true,
          .server_down = !answered_};
}

}  // namespace ommat::upstream
