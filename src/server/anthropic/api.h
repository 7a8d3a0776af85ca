#pragma once

#include "server/gateway.h"

// Anthropic's Messages API. It has its own bodies, events and errors, and shares all else with server/openai.
namespace ommat::anthropic {

// Whether the request is for these routes. /v1/models is in both APIs, and there a header of Anthropic's decides.
bool is_for_messages_api(const Incoming& head);

// Answers such a request. It runs on a worker thread.
void handle(Gateway& gateway, const Exchange& exchange);

}  // namespace ommat::anthropic
