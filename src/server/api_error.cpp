#include "server/api_error.h"

#include <algorithm>

#include "admission/intake.h"
#include "base/error.h"
#include "base/json.h"

namespace ommat {
namespace {

const char* type_of(int status) {
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace

Json ApiError::to_json() const {
  return {{"error",
           {{"message", message},
            {"type", type_of(status)},
            {"param", text_or_null(param)},
            {"code", text_or_null(code)}}}};
}

ApiError to_api_error(const std::exception& thrown) {
  if (const auto* error = dynamic_cast<const ApiError*>(&thrown)) return *error;
  if (const auto* error = dynamic_cast<const HttpError*>(&thrown)) return ApiError(*error);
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
      return ApiError(unavailable("server_overloaded", error.what()));
    case Fault::cancelled:
      return ApiError(unavailable("cancelled", "the request was cancelled before it finished; send it again"));
    case Fault::failure:
      break;
  }
  return {500, "server_error", error.what()};
}

void send_error(Reply& reply, const std::exception& thrown) {
  using std::chrono::milliseconds;
  const ApiError error = to_api_error(thrown);
  if (error.retry_after) {
    // Rounded up, so that a retry is never early. The official clients obey only waits in this range.
    const auto wait = std::clamp(ceil<milliseconds>(*error.retry_after), milliseconds(1), milliseconds(60'000));
    reply.set_headers({{"retry-after-ms", std::to_string(wait.count())},
                       {"retry-after", std::to_string(ceil<std::chrono::seconds>(wait).count())}});
  }
  if (error.can_never_pass) reply.set_headers({{"x-should-retry", "false"}});
  reply.set_refusal(error.code.empty() ? type_of(error.status) : error.code);
  const ErrorBody own_body = reply.error_body();
  reply.send(error.status, "application/json", own_body != nullptr ? own_body(error) : to_text(error.to_json()));
}

}  // namespace ommat
