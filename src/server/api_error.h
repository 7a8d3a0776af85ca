#pragma once

#include <string>

#include "base/json_fwd.h"
#include "server/http/exchange.h"
#include "server/http/http_error.h"

namespace ommat {

// An error in OpenAI's shape.
struct ApiError : HttpError {
  explicit ApiError(HttpError error) : HttpError(std::move(error)) {}
  ApiError(int http_status, std::string error_code, std::string text, std::string parameter = {})
      : HttpError(http_status, std::move(error_code), std::move(text)), param(std::move(parameter)) {}

  // {"error": {"message", "type", "param", "code"}}
  [[nodiscard]] Json to_json() const;

  std::string param;
  bool can_never_pass = false;  // sends x-should-retry: false
};

// An HttpError keeps its status, and an Error gets one by its fault.
ApiError to_api_error(const std::exception& thrown);

void send_error(Reply& reply, const std::exception& thrown);

}  // namespace ommat
