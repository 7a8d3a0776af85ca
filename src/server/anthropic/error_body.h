#pragma once

#include <string>

#include "server/http/http_error.h"

namespace ommat::anthropic {

// {"type": "error", "error": {"type", "message"}}, for a response and for a stream's last event.
std::string error_body(const HttpError& error);

}  // namespace ommat::anthropic
