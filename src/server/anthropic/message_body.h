#pragma once

#include <string_view>

#include "base/request.h"

namespace ommat::anthropic {

// The body of POST /v1/messages, or of POST /v1/messages/count_tokens.
struct MessageBody {
  Request request;
  bool stream = false;
  bool shows_thinking = true;
  bool asks_for_caching = false;  // has a `cache_control` anywhere
};

enum class Purpose { answer, count };

MessageBody read_message_body(std::string_view text, std::string_view served_model, Purpose purpose);

}  // namespace ommat::anthropic
