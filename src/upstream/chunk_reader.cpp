#include "upstream/chunk_reader.h"

#include <algorithm>
#include <utility>

#include "base/answer.h"
#include "base/ascii.h"
#include "base/json.h"
#include "base/utf8.h"
#include "chat/tool_prompt.h"
#include "upstream/choices.h"

namespace ommat::upstream {
namespace {

constexpr std::size_t kMaxAnswerBytes = 64 * kMiB;
constexpr std::size_t kMaxCalls = 128;  // of one choice
// A server's figures go into sums and limits, where they must not overflow.
constexpr std::uint64_t kMaxCount = 1U << 30U;
constexpr double kMaxMilliseconds = 1e9;
constexpr double kLeastLogprob = -9999;
constexpr std::size_t kMaxHeldScores = 4096;  // far more tokens than any choice has

// Servers differ in whether they leave a member out or make it null.
std::string text_of(const Json& value) { return value.is_null() ? "" : value.get<std::string>(); }

std::optional<std::size_t> count_of(const Json& value) {
  if (!value.is_number_unsigned()) return std::nullopt;
  return std::min(value.get<std::uint64_t>(), kMaxCount);
}

Duration duration_of(const Json& milliseconds) {
  const double count = milliseconds.is_number() ? std::clamp(milliseconds.get<double>(), 0.0, kMaxMilliseconds) : 0;
  return std::chrono::round<Duration>(std::chrono::duration<double, std::milli>(count));
}

// The API gives no token ids.
ScoredToken token_of(const Json& json) {
  const Json& bytes = json_at(json, "bytes");
  const Json& logprob = json_at(json, "logprob");
  const double value = logprob.is_null() ? kLeastLogprob : logprob.get<double>();
  return {.bytes = bytes.is_array() ? std::string(as_text(bytes.get<Bytes>())) : text_of(json_at(json, "token")),
          .logprob = static_cast<float>(std::clamp(value, kLeastLogprob, 0.0))};
}

TokenScores scores_of(const Json& json) {
  TokenScores scores{.chosen = token_of(json)};
  for (const Json& other : json_at(json, "top_logprobs")) scores.top.push_back(token_of(other));
  return scores;
}

// vLLM has used both names, and for a while sent both at once.
std::string reasoning_of(const Json& delta) {
  for (const char* name : {"reasoning_content", "reasoning"}) {
    if (std::string text = text_at(delta, name); !text.empty()) return text;
  }
  return "";
}

// Gemini adds a cause, as in "content_filter: PROHIBITED_CONTENT".
FinishReason finish_reason_named(std::string_view name, bool has_calls) {
  if (name == "length") return FinishReason::length;
  if (name.starts_with("content_filter")) return FinishReason::content_filter;
  if (name == "repetition") return FinishReason::repetition;
  return has_calls ? FinishReason::tool_calls : FinishReason::stop;
}

}  // namespace

ChunkReader::ChunkReader(Endpoint& from, const Request& request, std::size_t prompt_tokens, const EventSink& sink)
    : from_(from),
      request_(request),
      sink_(sink),
      choices_(request.choices),
      answer_choices_(request.answer_choices),
      usage_{.prompt_tokens = prompt_tokens} {}

void ChunkReader::expect(Vendor vendor) {
  if (vendor == Vendor::ommat) return;
  const bool may_hold = request_.lane == Lane::bulk && vendor != Vendor::hosted && !request_.top_logprobs;
  for (Choice& choice : choices_) choice.tags = ThinkTagReader(may_hold);
}

void ChunkReader::end_in_reasoning(std::size_t tokens) {
  usage_.completion_tokens = usage_.reasoning_tokens = tokens;
  for (std::size_t index = 0; index < choices_.size(); ++index) end_choice(index, "length");
}

void ChunkReader::read(std::string_view data) {
  const auto malformed = [&] {
    return failure("{}: sent an event that is no chat completion chunk; is it OpenAI-compatible?", from_.name());
  };
  const Json chunk = json_or_discarded(data);
  if (!chunk.is_object()) throw malformed();
  if (!json_at(chunk, "error").is_null() || json_at(chunk, "object") == "error") throw from_.refusal(0, chunk);
  try {
    read_chunk(chunk);
  } catch (const Json::exception&) {
    throw malformed();
  }
}

bool ChunkReader::all_choices_ended() const { return std::ranges::all_of(choices_, &Choice::ended); }

Finished ChunkReader::finished() const {
  Finished end{.usage = usage_, .choice_scores = choice_scores_};
  end.usage.completion_tokens = reported_completion_tokens_.value_or(usage_.completion_tokens);
  end.usage.reasoning_tokens =
      std::min(reported_reasoning_tokens_.value_or(usage_.reasoning_tokens), end.usage.completion_tokens);
  if (reported_timings_) {
    end.timings = *reported_timings_;
  } else if (first_output_) {
    end.timings = {.prefill = *first_output_ - began_, .decode = last_output_ - *first_output_};
  }
  return end;
}

void ChunkReader::read_chunk(const Json& chunk) {
  const std::string id = text_of(json_at(chunk, "id"));
  if (id_.empty()) id_ = id;
  if (id != id_ && !(id.empty() && json_at(chunk, "choices").empty())) {
    throw failure("{}: began another answer in the middle of this one; try again", from_.name());
  }
  for (const Json& choice : json_at(chunk, "choices")) read_choice(choice);
  read_totals(chunk);
}

void ChunkReader::read_choice(const Json& json) {
  const std::size_t index = count_of(json_at(json, "index")).value_or(0);
  if (index >= choices_.size()) {
    throw failure("{}: sent choice {}, but n is {}; is it OpenAI-compatible?", from_.name(), index, choices_.size());
  }
  if (choices_[index].ended) return;
  read_text(index, json);
  for (const Json& fragment : json_at(json_at(json, "delta"), "tool_calls")) read_call(choices_[index], fragment);
  const std::string reason =
      text_of(json_at(json, json.contains("ommat_finish_reason") ? "ommat_finish_reason" : "finish_reason"));
  // `stop_reason` is vLLM's, and may be a token's number instead.
  if (!reason.empty()) end_choice(index, reason, text_at(json, "stop_reason"));
}

// A chunk may hold several tokens, and its text goes with the last of them.
void ChunkReader::read_text(std::size_t choice, const Json& json) {
  const Json& delta = json_at(json, "delta");
  const std::string content = text_of(json_at(delta, "content")) + text_of(json_at(delta, "refusal"));
  std::string reasoning = reasoning_of(delta);
  const Json& positions = json_at(json_at(json, "logprobs"), "content");
  if (positions.empty() && content.empty() && reasoning.empty()) return;
  count_bytes(content.size() + reasoning.size() + positions.size());
  const std::size_t tokens = std::max<std::size_t>(positions.size(), 1);
  usage_.completion_tokens += tokens;

  ThinkTagReader& tags = choices_[choice].tags;
  if (!reasoning.empty()) tags.stop_holding();
  ThinkTagReader::Piece piece = tags.push(content);
  Delta last{.choice = choice, .text = std::move(piece.text), .reasoning = std::move(reasoning) + piece.reasoning};
  if (last.text.empty() && !last.reasoning.empty()) {
    usage_.reasoning_tokens += tokens;
  } else {
    for (const Json& position : positions) {
      if (last.scores) pass_on({.choice = choice, .scores = std::move(last.scores)});
      last.scores = scores_of(position);
    }
  }
  pass_on(std::move(last));
}

void ChunkReader::pass_on(Delta delta) {
  if (!answer_choices_.empty()) {
    held_text_ += std::exchange(delta.text, {});
    if (delta.scores && held_scores_.size() < kMaxHeldScores) held_scores_.push_back(*std::move(delta.scores));
    delta.scores.reset();
  }
  if (!delta.text.empty() || !delta.reasoning.empty() || delta.scores) return emit(std::move(delta));
  note_output();
  // While text is held back, a job must still see that the server is at work.
  if (request_.lane == Lane::bulk) sink_(std::move(delta));
}

void ChunkReader::read_call(Choice& choice, const Json& fragment) {
  const std::string id = text_of(json_at(fragment, "id"));
  const std::string name = text_of(json_at(json_at(fragment, "function"), "name"));
  const std::string arguments = text_of(json_at(json_at(fragment, "function"), "arguments"));
  count_bytes(id.size() + name.size() + arguments.size());
  // Where a server gives no index, a new id begins the next call.
  std::size_t implied = 0;
  if (!choice.calls.empty()) {
    const auto& [last_index, last] = *choice.calls.rbegin();
    implied = id.empty() || id == last.id ? last_index : last_index + 1;
  }
  ToolCall& call = choice.calls[count_of(json_at(fragment, "index")).value_or(implied)];
  if (choice.calls.size() > kMaxCalls) {
    throw failure("{}: sent more than the limit of {} tool calls; set max_tokens", from_.name(), kMaxCalls);
  }
  if (call.id.empty()) call.id = id;
  if (call.name != name) call.name += name;  // some servers repeat it in every fragment
  call.arguments += arguments;
  ++usage_.completion_tokens;
}

void ChunkReader::read_totals(const Json& chunk) {
  if (const Json& usage = json_at(chunk, "usage"); usage.is_object()) {
    usage_.prompt_tokens = count_of(json_at(usage, "prompt_tokens")).value_or(usage_.prompt_tokens);
    usage_.cached_tokens = count_of(json_at(json_at(usage, "prompt_tokens_details"), "cached_tokens")).value_or(0);
    reported_completion_tokens_ = count_of(json_at(usage, "completion_tokens"));
    reported_reasoning_tokens_ = count_of(json_at(json_at(usage, "completion_tokens_details"), "reasoning_tokens"));
    // Gemini counts its hidden reasoning only in the total.
    const std::size_t shown = usage_.prompt_tokens + reported_completion_tokens_.value_or(kMaxCount);
    if (const std::size_t total = count_of(json_at(usage, "total_tokens")).value_or(0); total > shown) {
      reported_reasoning_tokens_ = total - shown;
      reported_completion_tokens_ = total - usage_.prompt_tokens;
    }
  }
  if (const Json& timings = json_at(chunk, "ommat_timings"); timings.is_object()) {
    reported_timings_ = {.queue = duration_of(json_at(timings, "queue_ms")),
                         .encode = duration_of(json_at(timings, "encode_ms")),
                         .prefill = duration_of(json_at(timings, "prefill_ms")),
                         .decode = duration_of(json_at(timings, "decode_ms"))};
    usage_.media_tokens = count_of(json_at(timings, "media_tokens")).value_or(0);
    usage_.media_tokens_encoded = count_of(json_at(timings, "media_tokens_encoded")).value_or(0);
    usage_.drafted_tokens = count_of(json_at(timings, "drafted_tokens")).value_or(0);
    usage_.accepted_tokens = count_of(json_at(timings, "accepted_tokens")).value_or(0);
  }
  if (!answer_choices_.empty()) read_choice_scores(json_at(chunk, "ommat_choices"));
}

void ChunkReader::read_choice_scores(const Json& json) {
  const Json& probabilities = json_at(json, "probabilities");
  if (probabilities.is_null()) return;
  const auto share = [](const Json& number) { return std::clamp(number.get<double>(), 0.0, 1.0); };
  ChoiceScores choice_scores{.mass = share(json.at("choices_mass"))};
  choice_scores.probabilities.reserve(answer_choices_.size());
  for (const std::string& choice : answer_choices_)
    choice_scores.probabilities.push_back(share(probabilities.at(choice)));
  choice_scores_ = std::move(choice_scores);
}

void ChunkReader::emit_answer_choice(FinishReason reason) {
  constexpr std::size_t kMaxShownBytes = 100;
  const std::optional<std::string> choice = choice_in(held_text_, answer_choices_);
  missed_choices_ = !choice;
  if (!choice) {
    // The cap holds any choice, so an answer that was cut before it began went on reasoning, even if none was shown.
    const bool is_blank = ascii::trim(held_text_).empty();
    const bool is_cut = reason == FinishReason::length;
    if (reason == FinishReason::content_filter) throw withheld_by_filter();
    if (usage_.reasoning_tokens > 0 ? is_blank || is_cut : is_blank && is_cut) throw only_reasoning();
    throw failure("{}: answered '{}', which is none of the choices; use a server that obeys a JSON Schema",
                  from_.name(), Utf8Stream().push(from_.sanitize(held_text_).substr(0, kMaxShownBytes)));
  }
  auto best = static_cast<std::size_t>(std::ranges::find(answer_choices_, *choice) - answer_choices_.begin());
  if (std::optional<ChoiceScores> scores = score_choices(held_scores_, answer_choices_, best)) {
    // The server may have sampled, or have taken a likely first token that leads to several unlikely choices.
    const std::vector<double>& shares = scores->probabilities;
    const auto likeliest = std::ranges::max_element(shares);
    if (*likeliest > shares[best]) best = static_cast<std::size_t>(likeliest - shares.begin());
    choice_scores_ = std::move(scores);
  }
  emit(Delta{.text = answer_choices_[best]});
}

void ChunkReader::end_choice(std::size_t index, std::string_view reason, std::string stop_string) {
  if (reason == "abort" || reason == "error") {
    throw failure("{}: gave up in the middle of the answer; see its log", from_.name());
  }
  Choice& choice = choices_[index];
  ChoiceEnded ended{.choice = index,
                    .reason = finish_reason_named(reason, !choice.calls.empty()),
                    .stop_string = std::move(stop_string)};
  if (choice.tags.saw_unopened()) {
    from_.thinks_unopened = true;
    from_.note("sends reasoning as part of the answer, so a cut answer may be only that; turn on its reasoning parser");
  }
  ThinkTagReader::Piece rest = choice.tags.finish(ended.reason == FinishReason::length && from_.thinks_unopened);
  if (!rest.reasoning.empty()) ++usage_.reasoning_tokens;
  if (!rest.text.empty() || !rest.reasoning.empty()) {
    pass_on({.choice = index, .text = std::move(rest.text), .reasoning = std::move(rest.reasoning)});
  }
  if (!answer_choices_.empty()) emit_answer_choice(std::exchange(ended.reason, FinishReason::stop));
  for (auto& [position, call] : choice.calls) {
    if (call.id.empty()) call.id = new_call_id();
    emit(Called{.choice = index, .call = std::move(call)});
  }
  choice = {.ended = true};
  emit(ended);
}

void ChunkReader::count_bytes(std::size_t bytes) {
  bytes_ += bytes;
  if (bytes_ > kMaxAnswerBytes) {
    throw failure("{}: its answer is over the limit of {}; set max_tokens", from_.name(), format_size(kMaxAnswerBytes));
  }
}

void ChunkReader::note_output() {
  last_output_ = Clock::now();
  if (!first_output_) first_output_ = last_output_;
}

void ChunkReader::emit(Event event) {
  note_output();
  has_emitted_ = true;
  sink_(std::move(event));
}

}  // namespace ommat::upstream
