#pragma once

#include <memory>
#include <string_view>

#include "server/anthropic/message_body.h"
#include "server/openai/writer.h"

namespace ommat::anthropic {

// Writes a request's events as a message of content blocks, or as the stream that builds it.
std::unique_ptr<openai::Writer> message_writer(const MessageBody& body, std::string_view model);

}  // namespace ommat::anthropic
