#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/answer.h"
#include "base/json.h"

namespace ommat {

// OpenAI's chat completion object, with `ommat_timings` beside `usage`, and `ommat_choices` if the request had any.
Json completion_json(std::string_view model, const Answer& answer, bool with_logprobs,
                     std::span<const std::string> answer_choices = {});

// The rest are its pieces, from which the server also makes chunks and responses.

// The prefix and 32 hexadecimal digits that cannot be guessed.
std::string random_id(std::string_view prefix);

// A new id, the kind of object, the time and the model.
Json completion_head(std::string_view object, std::string_view model);

// Without its `logprobs`.
Json choice_json(std::size_t index, const Answer::Choice& choice);

// Into a completion's or a chunk's choice. OpenAI's clients know no reason for a loop, so they see "length" and
// `ommat_finish_reason` tells the rest.
void add_finish_reason(Json& choice, FinishReason reason);

Json scores_json(const TokenScores& scores);
Json tool_call_json(const ToolCall& call);
Json usage_json(const Usage& usage);
Json timings_json(const Finished& end);
// `ommat_choices`. Without scores, all but the answer are null.
Json choices_json(std::span<const std::string> answer_choices, std::string_view answer,
                  const std::optional<ChoiceScores>& choice_scores);
std::string_view name_of(FinishReason reason);

}  // namespace ommat
