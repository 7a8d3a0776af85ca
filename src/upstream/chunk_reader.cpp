#include "upstream/chunk_reader.h"

#include <algorithm>

#include "base/completion_json.h"
#include "base/utf8.h"
#include "upstream/choices.h"

namespace ommat::upstream {
namespace {

constexpr std::size_t kMaxAnswerBytes = 64 * kMiB;
constexpr std::size_t kMaxCalls = 128;     // of one choice
constexpr std::size_t kCallIdLength = 29;  // as OpenAI's
// A server's figures go into sums and limits, where they must not overflow.
constexpr std::uint64_t kMaxCount = 1U << 30U;
constexpr double kMaxMilliseconds = 1e9;
constexpr double kLeastLogprob = -9999;

// Servers differ in whether they leave a member out or make it null.
const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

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
  const Json& bytes = member(json, "bytes");
  const Json& logprob = member(json, "logprob");
  const double value = logprob.is_null() ? kLeastLogprob : logprob.get<double>();
  return {.bytes = bytes.is_array() ? std::string(as_text(bytes.get<Bytes>())) : text_of(member(json, "token")),
          .logprob = static_cast<float>(std::clamp(value, kLeastLogprob, 0.0))};
}

TokenScores scores_of(const Json& json) {
  TokenScores scores{.chosen = token_of(json)};
  for (const Json& other : member(json, "top_logprobs")) scores.top.push_back(token_of(other));
  return scores;
}

}  // namespace

ChunkReader::ChunkReader(const Endpoint& from, const Request& request, std::size_t prompt_tokens, const EventSink& sink)
    : from_(from),
      sink_(sink),
      choices_(request.choices),
      answer_choices_(request.answer_choices),
      usage_{.prompt_tokens = prompt_tokens} {}

void ChunkReader::read(std::string_view data) {
  const auto malformed = [&] {
    return failure("{}: sent an event that is no chat completion chunk; is it OpenAI-compatible?", from_.name());
  };
  Json chunk;
  try {
    chunk = parse_json(data, "the chunk");
  } catch (const Error&) {
    throw malformed();
  }
  if (!chunk.is_object()) throw malformed();
  if (!member(chunk, "error").is_null() || member(chunk, "object") == "error") throw from_.refusal(0, chunk);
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
  if (reported_timings_) {
    end.timings = *reported_timings_;
  } else if (first_output_) {
    end.timings = {.prefill = *first_output_ - began_, .decode = last_output_ - *first_output_};
  }
  return end;
}

void ChunkReader::read_chunk(const Json& chunk) {
  const std::string id = text_of(member(chunk, "id"));
  if (id_.empty()) id_ = id;
  if (id != id_ && !(id.empty() && member(chunk, "choices").empty())) {
    throw failure("{}: began another answer in the middle of this one; try again", from_.name());
  }
  for (const Json& choice : member(chunk, "choices")) read_choice(choice);
  read_totals(chunk);
}

void ChunkReader::read_choice(const Json& json) {
  const std::size_t index = count_of(member(json, "index")).value_or(0);
  if (index >= choices_.size()) {
    throw failure("{}: sent choice {}, but n is {}; is it OpenAI-compatible?", from_.name(), index, choices_.size());
  }
  if (choices_[index].ended) return;
  read_text(index, json);
  for (const Json& fragment : member(member(json, "delta"), "tool_calls")) read_call(choices_[index], fragment);
  const std::string reason =
      text_of(member(json, json.contains("ommat_finish_reason") ? "ommat_finish_reason" : "finish_reason"));
  if (!reason.empty()) end_choice(index, reason);
}

// A chunk may hold several tokens, and its text goes with the last of them.
void ChunkReader::read_text(std::size_t choice, const Json& json) {
  const Json& delta = member(json, "delta");
  std::string text = text_of(member(delta, "content")) + text_of(member(delta, "refusal"));
  std::vector<Delta> deltas;
  for (const Json& position : member(member(json, "logprobs"), "content")) {
    deltas.push_back({.choice = choice, .scores = scores_of(position)});
  }
  if (deltas.empty() && text.empty()) return;
  count_bytes(text.size() + deltas.size());
  if (!answer_choices_.empty()) {
    held_text_ += text;
    ++usage_.completion_tokens;
    note_output();
    return;
  }
  if (deltas.empty()) deltas.push_back({.choice = choice});
  deltas.back().text = std::move(text);
  usage_.completion_tokens += deltas.size();
  for (Delta& next : deltas) emit(std::move(next));
}

void ChunkReader::read_call(Choice& choice, const Json& fragment) {
  const std::string id = text_of(member(fragment, "id"));
  const std::string name = text_of(member(member(fragment, "function"), "name"));
  const std::string arguments = text_of(member(member(fragment, "function"), "arguments"));
  count_bytes(id.size() + name.size() + arguments.size());
  // Where a server gives no index, a new id begins the next call.
  std::size_t implied = 0;
  if (!choice.calls.empty()) {
    const auto& [last_index, last] = *choice.calls.rbegin();
    implied = id.empty() || id == last.id ? last_index : last_index + 1;
  }
  ToolCall& call = choice.calls[count_of(member(fragment, "index")).value_or(implied)];
  if (choice.calls.size() > kMaxCalls) {
    throw failure("{}: sent more than the limit of {} tool calls; set max_tokens", from_.name(), kMaxCalls);
  }
  if (call.id.empty()) call.id = id;
  if (call.name != name) call.name += name;  // some servers repeat it in every fragment
  call.arguments += arguments;
  ++usage_.completion_tokens;
}

void ChunkReader::read_totals(const Json& chunk) {
  if (const Json& usage = member(chunk, "usage"); usage.is_object()) {
    usage_.prompt_tokens = count_of(member(usage, "prompt_tokens")).value_or(usage_.prompt_tokens);
    usage_.cached_tokens = count_of(member(member(usage, "prompt_tokens_details"), "cached_tokens")).value_or(0);
    reported_completion_tokens_ = count_of(member(usage, "completion_tokens"));
  }
  if (const Json& timings = member(chunk, "ommat_timings"); timings.is_object()) {
    reported_timings_ = {.queue = duration_of(member(timings, "queue_ms")),
                         .encode = duration_of(member(timings, "encode_ms")),
                         .prefill = duration_of(member(timings, "prefill_ms")),
                         .decode = duration_of(member(timings, "decode_ms"))};
    usage_.media_tokens = count_of(member(timings, "media_tokens")).value_or(0);
    usage_.media_tokens_encoded = count_of(member(timings, "media_tokens_encoded")).value_or(0);
  }
  if (!answer_choices_.empty()) read_choice_scores(member(chunk, "ommat_choices"));
}

void ChunkReader::read_choice_scores(const Json& json) {
  const Json& probabilities = member(json, "probabilities");
  if (probabilities.is_null()) return;
  const auto share = [](const Json& number) { return std::clamp(number.get<double>(), 0.0, 1.0); };
  ChoiceScores choice_scores{.mass = share(json.at("choices_mass"))};
  choice_scores.probabilities.reserve(answer_choices_.size());
  for (const std::string& choice : answer_choices_)
    choice_scores.probabilities.push_back(share(probabilities.at(choice)));
  choice_scores_ = std::move(choice_scores);
}

void ChunkReader::emit_answer_choice() {
  constexpr std::size_t kMaxShownBytes = 100;
  std::optional<std::string> choice = choice_in(held_text_, answer_choices_);
  missed_choices_ = !choice;
  if (!choice) {
    throw failure("{}: answered '{}', which is none of the choices; use a server that obeys a JSON Schema",
                  from_.name(), Utf8Stream().push(from_.quote(held_text_).substr(0, kMaxShownBytes)));
  }
  emit(Delta{.text = std::move(*choice)});
}

void ChunkReader::end_choice(std::size_t index, std::string_view reason) {
  if (reason == "abort" || reason == "error") {
    throw failure("{}: gave up in the middle of the answer; see its log", from_.name());
  }
  if (!answer_choices_.empty()) {
    emit_answer_choice();
    reason = "stop";
  }
  Choice& choice = choices_[index];
  ChoiceEnded ended{.choice = index, .reason = choice.calls.empty() ? FinishReason::stop : FinishReason::tool_calls};
  if (reason == "length") ended.reason = FinishReason::length;
  if (reason == "repetition") ended.reason = FinishReason::repetition;
  if (reason == "content_filter") ended.reason = FinishReason::content_filter;
  for (auto& [position, call] : choice.calls) {
    if (call.id.empty()) call.id = random_id("call_").substr(0, kCallIdLength);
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
