#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "text/chat_template.h"

// What a chat template does is learnt by rendering made-up conversations.
namespace ommat {

// The templates of vision models take content as a list of parts, and those of text models as a string.
inline Json probe_message(std::string_view role, std::string_view text, bool as_parts) {
  Json parts = Json::array();
  if (!text.empty()) parts.push_back({{"type", "text"}, {"text", text}});
  return {{"role", role}, {"content", as_parts ? parts : Json(text)}};
}

// Empty if the template refuses the conversation.
inline std::string render_probe(const ChatTemplate& chat_template, Json variables, const std::vector<Json>& messages) {
  variables["messages"] = messages;
  try {
    return chat_template.render(variables);
  } catch (const Error&) {
    return "";
  }
}

}  // namespace ommat
