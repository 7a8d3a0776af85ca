#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "base/request.h"

namespace ommat {

// No real text averages more, so a longer one is refused without the time and memory of tokenizing it.
inline constexpr std::size_t kMaxBytesPerContextToken = 32;

// Its parts that are not text.
std::size_t media_count(const Request& request);

// Of the messages, the tool calls and the tools.
std::size_t text_bytes(const Request& request);

// Throws unless they are 2 to kMaxAnswerChoices different texts. An error counts them from 1.
void check_answer_choices(std::span<const std::string> choices);

// Throws if the request is outside the limits that hold on every backend.
void check_request(const Request& request, std::size_t vocabulary, std::size_t max_text_bytes = kMaxPromptBytes);

}  // namespace ommat
