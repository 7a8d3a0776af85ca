#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/events.h"
#include "base/json_fwd.h"
#include "upstream/endpoint.h"
#include "upstream/think_tags.h"

namespace ommat::upstream {

// Turns the chunks of one chat completion into events.
class ChunkReader {
 public:
  // `sink` gets every event but the last. `prompt_tokens` is reported if the upstream gives no usage.
  ChunkReader(Endpoint& from, const Request& request, std::size_t prompt_tokens, const EventSink& sink);

  // Before the first chunk.
  void expect(Vendor vendor);

  // Ends every choice as one whose hidden reasoning took all of `tokens`.
  void end_in_reasoning(std::size_t tokens);

  // Takes one event's data. Throws if that is an error, is malformed or belongs to another completion.
  void read(std::string_view data);

  [[nodiscard]] bool has_emitted() const { return has_emitted_; }
  // Its answer was none of the request's answer_choices.
  [[nodiscard]] bool missed_choices() const { return missed_choices_; }
  [[nodiscard]] bool has_completion_id() const { return !id_.empty(); }
  [[nodiscard]] bool all_choices_ended() const;
  [[nodiscard]] Finished finished() const;

 private:
  struct Choice {
    std::map<std::size_t, ToolCall> calls;  // by index; whole only when the choice ends
    ThinkTagReader tags;
    bool ended = false;
  };

  void read_chunk(const Json& chunk);
  void read_choice(const Json& json);
  void read_text(std::size_t choice, const Json& json);
  void read_call(Choice& choice, const Json& fragment);
  void read_totals(const Json& chunk);
  void read_choice_scores(const Json& json);
  void pass_on(Delta delta);
  void emit_answer_choice(FinishReason reason);
  void end_choice(std::size_t index, std::string_view reason, std::string stop_string = "");
  void count_bytes(std::size_t bytes);
  void note_output();
  void emit(Event event);

  Endpoint& from_;
  const Request& request_;
  const EventSink& sink_;
  std::vector<Choice> choices_;
  std::span<const std::string> answer_choices_;
  std::string held_text_;  // an answer among choices is emitted whole, once it has been checked
  std::vector<TokenScores> held_scores_;
  std::optional<ChoiceScores> choice_scores_;
  bool missed_choices_ = false;
  bool has_emitted_ = false;
  std::string id_;
  std::size_t bytes_ = 0;
  Usage usage_;
  std::optional<std::size_t> reported_completion_tokens_;
  std::optional<std::size_t> reported_reasoning_tokens_;
  std::optional<Timings> reported_timings_;
  Instant began_ = Clock::now();
  std::optional<Instant> first_output_;
  Instant last_output_;
};

}  // namespace ommat::upstream
