#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/request.h"

namespace ommat {

using RenderMessages = std::function<std::string(const std::vector<Message>&)>;

// Published chat templates skip or refuse some messages: Qwen's a second system message, Gemma's a tool's result with
// no call before it. This gives the conversation in a form of which `render` shows all: system messages at the start
// become one, and others that it would lose become the user's. Throws if one would still be lost.
std::vector<Message> with_every_message_kept(std::vector<Message> messages, const RenderMessages& render);

}  // namespace ommat
