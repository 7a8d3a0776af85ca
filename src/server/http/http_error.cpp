#include "server/http/http_error.h"

#include "admission/intake.h"
#include "base/error.h"
#include "base/json.h"

namespace ommat {

Json HttpError::to_json() const {
  const char* type = status >= 500 ? "server_error" : "invalid_request_error";
  return {{"error",
           {{"message", message},
            {"type", status == 429 ? "rate_limit_error" : type},
            {"param", param.empty() ? Json() : Json(param)},
            {"code", code}}}};
}

std::string openai_error_body(const HttpError& error) { return to_text(error.to_json()); }

HttpError unavailable(std::string code, std::string message, Duration retry_after) {
  HttpError error(503, std::move(code), std::move(message));
  error.retry_after = retry_after;
  return error;
}

HttpError to_http_error(const std::exception& thrown) {
  if (const auto* error = dynamic_cast<const HttpError*>(&thrown)) return *error;
  if (const auto* rejected = dynamic_cast<const MediaRejected*>(&thrown)) {
    return {400, std::string(reason_code(rejected->reason())), rejected->what()};
  }
  const Error error = as_error(thrown);
  switch (error.fault()) {
    case Fault::bad_input:
      return {400, "invalid_request", error.what()};
    case Fault::context_exceeded:
      return {400, "context_length_exceeded", error.what()};
    case Fault::overloaded:
      return unavailable("server_overloaded", error.what());
    case Fault::cancelled:
      return unavailable("cancelled", "the request was cancelled before it finished; send it again");
    case Fault::failure:
      break;
  }
  return {500, "server_error", error.what()};
}

}  // namespace ommat
