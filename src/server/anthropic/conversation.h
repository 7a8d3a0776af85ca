#pragma once

#include <vector>

#include "base/request.h"
#include "server/openai/field.h"

namespace ommat::anthropic {

struct Conversation {
  std::vector<Message> messages;
  bool asks_for_caching = false;  // a block has a `cache_control`
};

// Reads a body's `system` and `messages`. Each tool_result block becomes a message of its own, as templates want it.
Conversation read_conversation(const openai::Field& system, const openai::Field& messages);

}  // namespace ommat::anthropic
