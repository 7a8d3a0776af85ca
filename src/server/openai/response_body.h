#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/request.h"
#include "server/openai/input_items.h"

namespace ommat::openai {

// The body of POST /v1/responses.
struct ResponseBody {
  // Makes the instructions the request's system message.
  void prepend_instructions() {
    if (!instructions.empty()) request.messages.insert(request.messages.begin(), {"system", {instructions}});
  }

  Request request;  // its messages are the `input` alone
  std::string instructions;
  std::optional<std::string> previous_id;
  bool stream = false;
  bool background = false;
  bool store = true;
  bool asks_for_summary = false;  // of the reasoning
  std::string settings;           // a JSON object of the fields that a response repeats
};

ResponseBody read_response_body(std::string_view text, std::string_view served_model, const FindItem& find_item = {});

}  // namespace ommat::openai
