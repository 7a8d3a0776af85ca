#pragma once

#include <string>
#include <vector>

#include "base/request.h"

namespace ommat {

// Templates join a message's parts with nothing between them, so neighbouring texts become one.
inline void add_paragraph(Message& message, const std::string& text) {
  auto* last = message.parts.empty() ? nullptr : std::get_if<std::string>(&message.parts.back());
  if (last == nullptr) {
    message.parts.emplace_back(text);
  } else {
    *last += (last->empty() ? "" : "\n\n") + text;
  }
}

inline void add_parts(Message& message, const std::vector<Part>& parts) {
  for (const Part& part : parts) {
    if (const auto* text = std::get_if<std::string>(&part)) {
      add_paragraph(message, *text);
    } else {
      message.parts.push_back(part);
    }
  }
}

}  // namespace ommat
