#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/request.h"

namespace ommat::upstream {

// Throws unless the request's schema and its tools' parameters are JSON.
void check_schemas(const Request& request);

// The body of a streamed POST /v1/chat/completions, once the media are rendered. `max_tokens` stands in for the
// request's own.
std::string chat_body(const Request& request, std::string_view model, std::optional<std::size_t> max_tokens);

}  // namespace ommat::upstream
