#include "upstream/attempt.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/ascii.h"
#include "base/pause.h"
#include "chat/thinking_format.h"
#include "storage/retry.h"
#include "upstream/chat_body.h"
#include "upstream/choices.h"

namespace ommat::upstream {
namespace {

using namespace std::chrono_literals;

// A server without keep-alives is silent while a request waits in its queue.
constexpr auto kStallTimeout = 10min;
constexpr auto kCloseTimeout = 1s;
// With back-off, the last resume comes 6.2 s after the break. An ommat server keeps a broken stream for 10 s.
constexpr int kMaxResumes = 6;
constexpr auto kFirstResumeWait = 200ms;
constexpr std::chrono::milliseconds kLongestAskedWait = 5s;
constexpr auto kLongestRetryAfter = 1h;

// Gemini gives its wait only in words, as "Please retry in 41.2s".
std::chrono::milliseconds wait_named_in(std::string_view message) {
  for (const std::string_view lead : {"retry in ", "try again in "}) {
    const std::size_t at = message.find(lead);
    if (at == std::string_view::npos) continue;
    const char* last = message.data() + message.size();
    double seconds = 0;
    const char* unit = std::from_chars(message.data() + at + lead.size(), last, seconds, std::chars_format::fixed).ptr;
    if (unit == last || *unit != 's' || !std::isfinite(seconds) || seconds < 0) continue;
    return std::chrono::ceil<std::chrono::milliseconds>(
        std::min<std::chrono::duration<double>>(seconds * 1s, kLongestRetryAfter));
  }
  return 0ms;
}

// OpenAI's own header, in milliseconds, comes before the standard one.
std::chrono::milliseconds asked_wait(const HttpResponse& response, std::string_view message) {
  const std::optional<std::uint64_t> exact = ascii::to_number(response.header("retry-after-ms"));
  if (!exact) return retry_after(response, kLongestRetryAfter).value_or(wait_named_in(message));
  return std::chrono::milliseconds(std::min<std::uint64_t>(*exact, kLongestRetryAfter / 1ms));
}

}  // namespace

Attempt::Attempt(HttpClient& client, Endpoint& server, const PreparedRequest& prepared, std::stop_token stop)
    : client_(client),
      server_(server),
      prepared_(prepared),
      stop_(std::move(stop)),
      reader_(server, prepared.request, prepared.prompt_tokens, prepared.sink) {}

Outcome Attempt::run() {
  try {
    stream_key_ = random_hex(32);  // Whoever knows it may read or cancel the stream.
    post_ = server_.request(HttpMethod::post, "/chat/completions");
    post_.headers.insert(
        {{"content-type", "application/json"}, {"accept", "text/event-stream"}, {"ommat-stream-key", stream_key_}});
    vendor_ = server_.vendor(stop_);
    reader_.expect(vendor_);
    fields_.emplace(wanted_fields(), server_.extra_fields(), /*implicit_logprobs=*/!prepared_.request.top_logprobs,
                    server_.refused_fields);
    set_body();
    post_.stall_timeout = kStallTimeout;
    post_.stop = stop_;
    post_.on_head = [this](const HttpResponse&) { accept(); };
    post_.on_body = [this](ByteView piece) { take(piece); };
    return follow();
  } catch (const std::exception& thrown) {
    const Error error = as_error(thrown);
    const bool is_transient =
        !reader_.missed_choices() && (error.fault() == Fault::failure || error.fault() == Fault::overloaded);
    const bool is_unreachable = dynamic_cast<const NetworkError*>(&thrown) != nullptr;  // for its list of models
    return {.last = error,
            .has_emitted = reader_.has_emitted(),
            .is_transient = is_transient,
            .server_down = is_unreachable};
  }
}

void Attempt::abandon() {
  if (!std::exchange(may_be_generating_, false) || done_ || !server_.sends_event_ids) return;
  try {
    HttpRequest cancel = server_.request(HttpMethod::remove, "/chat/streams/" + stream_key_);
    cancel.connect_timeout = cancel.stall_timeout = kCloseTimeout;
    cancel.on_body = [](ByteView) { throw cancelled(); };
    client_.send(cancel);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the server gives up by itself soon
  }
}

Json Attempt::wanted_fields() const {
  const Request& request = prepared_.request;
  std::optional<std::size_t> cap = prepared_.max_tokens;
  if (vendor_ == Vendor::ommat) return chat_fields(request, vendor_, prepared_.model, cap);
  const bool has_choices = !request.answer_choices.empty();
  if (cap && has_choices) cap = std::max(*cap, tokens_for_choices(request.answer_choices));
  // Here reasoning has a cap of its own, and there it counts against the answer's.
  const Thinking& thinking = request.thinking;
  if (cap && thinking.enabled.value_or(thinking.max_tokens.has_value())) *cap += max_thinking_tokens(thinking);
  if (has_choices) return chat_fields(constrained_to_choices(request), vendor_, prepared_.model, cap);
  return chat_fields(request, vendor_, prepared_.model, cap);
}

void Attempt::set_body() {
  const Json fields = fields_->fields();
  for (const std::string& name : ignored_fields(fields, vendor_)) server_.note(fmt::format("ignores '{}'", name));
  std::string().swap(post_.body);  // the memory budget covers one body
  post_.body = chat_body(fields, prepared_.request.messages, vendor_);
}

void Attempt::accept() {
  answered_ = true;
  for (const std::string& clause : fields_->confirm()) server_.note(clause);
}

// Whether the request has changed, and is worth sending again. OpenAI refuses log-probabilities with a 403.
bool Attempt::renegotiate(const HttpResponse& response) {
  if (response.status != 400 && response.status != 403 && response.status != 422) return false;
  if (!fields_->relax_for(server_.error_detail(response))) return false;
  set_body();
  return true;
}

Outcome Attempt::follow() {
  while (true) {
    std::string cause = server_.name() + ": closed the stream before the answer's end; try again";
    try {
      const HttpResponse response = client_.send(post_);
      if (!response.ok() && !answered_) {
        if (renegotiate(response)) continue;
        may_be_generating_ = false;
        return refused(response);
      }
      if (!response.ok() && response.status < 500 && response.status != 429) {
        may_be_generating_ = false;
        return ended(fmt::format("{}: the stream broke and cannot be resumed (HTTP {}); try again", server_.name(),
                                 response.status));
      }
    } catch (const NetworkError& error) {
      cause = server_.sanitize(error.what());
      may_be_generating_ = error.kind() == NetworkError::Kind::broken;
    }
    // Without the completion's id, a fresh answer could not be told from the rest of this one.
    const bool can_resume = parser_.can_resume() && reader_.has_completion_id();
    if (done_ || !can_resume || resumes_without_progress_ == kMaxResumes) return ended(cause);
    const std::chrono::milliseconds asked = std::min(parser_.retry().value_or(0ms), kLongestAskedWait);
    pause_for(std::max(backoff(kFirstResumeWait, resumes_without_progress_++), asked), stop_);
    may_be_generating_ = true;
    parser_.reconnect();
    post_.headers["last-event-id"] = std::to_string(*last_number_);
  }
}

void Attempt::take(ByteView piece) {
  if (done_) throw NetworkError(NetworkError::Kind::broken, "more came after the end");
  std::vector<StreamEvent> events;
  try {
    events = parser_.push(as_text(piece));
  } catch (const Error& error) {
    throw failure("{}: {}; is it an OpenAI-compatible server?", server_.name(), error.what());
  }
  for (const StreamEvent& event : events) {
    if (event.number) {
      server_.sends_event_ids = true;
      last_number_ = event.number;
      resumes_without_progress_ = 0;
    }
    if (event.data == "[DONE]") {
      done_ = true;
      post_.stall_timeout = kCloseTimeout;  // a body that ends properly leaves its connection for the next request
      return;
    }
    if (!event.data.empty() && (event.type == "message" || event.type == "error")) reader_.read(event.data);
  }
}

Outcome Attempt::refused(const HttpResponse& response) {
  const int status = response.status;
  const std::string message = server_.error_detail(response).message;
  // OpenAI says so in the place of an empty answer, when reasoning has taken all of a small cap.
  if (status == 400 && message.find("output limit was reached") != std::string::npos) {
    reader_.end_in_reasoning(prepared_.max_tokens.value_or(prepared_.request.choices));
    return {.last = reader_.finished()};
  }
  const Error error = server_.refusal(response);
  const bool is_out_of_credit = status == 429 && error.fault() != Fault::overloaded;
  return {
      .last = error,
      .is_transient = is_temporary_status(status) && response.header("x-should-retry") != "false" && !is_out_of_credit,
      .server_down = status == 502 || status == 504,
      .is_rate_limited = status == 429,
      .retry_after = asked_wait(response, message)};
}

// No more will come. Once every choice has its finish reason, only the usage can be missing, and that is counted.
Outcome Attempt::ended(const std::string& cause) const {
  if (reader_.all_choices_ended()) return {.last = reader_.finished()};
  return {.last = Error(Fault::failure, cause),
          .has_emitted = reader_.has_emitted(),
          .is_transient = true,
          .server_down = !answered_};
}

}  // namespace ommat::upstream
