#pragma once

#include <exception>
#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "base/time.h"
#include "server/http/exchange.h"

namespace ommat {

// A refusal or failure in OpenAI's shape.
struct ApiError : std::exception {
  ApiError(int http_status, std::string error_code, std::string text, std::string parameter = {})
      : status(http_status), code(std::move(error_code)), message(std::move(text)), param(std::move(parameter)) {}

  [[nodiscard]] const char* what() const noexcept override { return message.c_str(); }

  // {"error": {"message", "type", "param", "code"}}
  [[nodiscard]] Json to_json() const;

  int status;
  std::string code;
  std::string message;
  std::string param;
  std::optional<Duration> retry_after;
  bool can_never_pass = false;  // sends x-should-retry: false
};

// A 503.
ApiError unavailable(std::string code, std::string message, Duration retry_after = std::chrono::seconds(1));

// An ApiError as it is, and an Error by its fault.
ApiError to_api_error(const std::exception& thrown);

void send_error(Reply& reply, const ApiError& error);

}  // namespace ommat
