#pragma once

#include <string_view>

#include "base/request.h"

namespace ommat::openai {

// The body of POST /v1/chat/completions.
struct ChatBody {
  Request request;
  bool stream = false;
  bool include_usage = false;
};

ChatBody read_chat_body(std::string_view text, std::string_view served_model);

}  // namespace ommat::openai
