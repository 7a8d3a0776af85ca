#pragma once

#include <exception>
#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "base/time.h"

namespace ommat {

// An error status for the client.
struct HttpError : std::exception {
  HttpError(int http_status, std::string error_code, std::string text, std::string parameter = {})
      : status(http_status), code(std::move(error_code)), message(std::move(text)), param(std::move(parameter)) {}

  [[nodiscard]] const char* what() const noexcept override { return message.c_str(); }

  // In OpenAI's shape: {"error": {"message", "type", "param", "code"}}
  [[nodiscard]] Json to_json() const;

  int status;
  std::string code;  // also for the log and the metrics, so never a user's text
  std::string message;
  std::string param;
  std::optional<Duration> retry_after;
  bool can_never_pass = false;  // sends x-should-retry: false
};

std::string openai_error_body(const HttpError& error);

// A 503.
HttpError unavailable(std::string code, std::string message, Duration retry_after = std::chrono::seconds(1));

// An HttpError stays as it is, and an Error gets a status by its fault.
HttpError to_http_error(const std::exception& thrown);

}  // namespace ommat
