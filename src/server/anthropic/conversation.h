#pragma once

#include "server/anthropic/message_body.h"
#include "server/openai/field.h"

namespace ommat::anthropic {

// Reads `system` and `messages` into `body`. Each tool_result block becomes a message of its own, as templates want it.
void read_conversation(const openai::Field& system, const openai::Field& messages, MessageBody& body);

}  // namespace ommat::anthropic
