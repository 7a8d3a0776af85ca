#include "server/anthropic/error_body.h"

#include "base/json.h"

namespace ommat::anthropic {
namespace {

const char* error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

}  // namespace

std::string error_body(const HttpError& error) {
  // The errors have no codes, so clients look for these words to know that they must shorten the conversation.
  const std::string lead = error.code == "context_length_exceeded" ? "prompt is too long: " : "";
  return to_text(
      {{"type", "error"}, {"error", {{"type", error_type(error.status)}, {"message", lead + error.message}}}});
}

}  // namespace ommat::anthropic
