#include "server/anthropic/error_body.h"

#include <map>

#include "base/json.h"

namespace ommat::anthropic {

std::string error_body(const HttpError& error) {
  static const std::map<int, const char*> types = {{401, "authentication_error"}, {403, "permission_error"},
                                                   {404, "not_found_error"},      {413, "request_too_large"},
                                                   {429, "rate_limit_error"},     {503, "overloaded_error"}};
  const char* other_type = error.status >= 500 ? "api_error" : "invalid_request_error";
  const char* type = types.contains(error.status) ? types.at(error.status) : other_type;
  // The errors have no codes, so clients look for these words to know that they must shorten the conversation.
  const std::string lead = error.code == "context_length_exceeded" ? "prompt is too long: " : "";
  return to_text({{"type", "error"}, {"error", {{"type", type}, {"message", lead + error.message}}}});
}

}  // namespace ommat::anthropic
