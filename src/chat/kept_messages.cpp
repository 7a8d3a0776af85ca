#include "chat/kept_messages.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "chat/paragraphs.h"

namespace ommat {
namespace {

// Templates trim and split texts, so each is replaced by a marker that is looked for instead. Lost media are found by
// counting placeholders.
std::vector<std::size_t> lost_messages(std::vector<Message> messages, const RenderMessages& render) {
  std::vector<std::pair<std::size_t, std::string>> markers;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    for (Part& part : messages[i].parts) {
      auto* text = std::get_if<std::string>(&part);
      if (text == nullptr || ascii::trim(*text).empty()) continue;
      *text = markers.emplace_back(i, fmt::format("Marker{}of{}message", markers.size(), i)).second;
    }
  }
  const std::string prompt = render(messages);
  std::vector<std::size_t> lost;
  std::size_t from = 0;  // most are in order, so a long conversation is searched once
  for (const auto& [index, marker] : markers) {
    if (const std::size_t at = prompt.find(marker, from); at != std::string::npos) {
      from = at;
    } else if (prompt.find(marker) == std::string::npos && (lost.empty() || lost.back() != index)) {
      lost.push_back(index);
    }
  }
  return lost;
}

std::vector<std::size_t> lost_or_refused(const std::vector<Message>& messages, const RenderMessages& render) {
  try {
    return lost_messages(messages, render);
  } catch (const Error&) {
    std::vector<std::size_t> later_systems;
    for (std::size_t i = 1; i < messages.size(); ++i) {
      if (messages[i].role == "system") later_systems.push_back(i);
    }
    if (later_systems.empty()) throw;
    return later_systems;
  }
}

}  // namespace

std::vector<Message> with_every_message_kept(std::vector<Message> messages, const RenderMessages& render) {
  const std::vector<std::size_t> lost = lost_or_refused(messages, render);
  if (lost.empty()) return messages;
  std::vector<Message> kept;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    Message& message = messages[i];
    if (!std::ranges::binary_search(lost, i) || message.role == "assistant") {
      kept.push_back(std::move(message));
    } else if (message.role == "system" && kept.size() == 1 && kept.front().role == "system") {
      add_parts(kept.front(), message.parts);
    } else {
      kept.push_back({.role = "user", .parts = std::move(message.parts)});
    }
  }
  if (const std::vector<std::size_t> still_lost = lost_messages(kept, render); !still_lost.empty()) {
    throw bad_input(
        "this model's chat template leaves out the text of a message with the role '{}'; move that text to "
        "the last user message",
        kept[still_lost.front()].role);
  }
  return kept;
}

}  // namespace ommat
