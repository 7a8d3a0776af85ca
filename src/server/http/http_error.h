#pragma once

#include <exception>
#include <optional>
#include <string>

#include "base/time.h"

namespace ommat {

// An error status for the client. The transport throws these, and leaves the form of the body to its ErrorWriter.
struct HttpError : std::exception {
  HttpError(int http_status, std::string error_code, std::string text, std::optional<Duration> wait = {})
      : status(http_status), code(std::move(error_code)), message(std::move(text)), retry_after(wait) {}

  [[nodiscard]] const char* what() const noexcept override { return message.c_str(); }

  int status;
  std::string code;
  std::string message;
  std::optional<Duration> retry_after;
};

// A 503.
inline HttpError unavailable(std::string code, std::string message, Duration retry_after = std::chrono::seconds(1)) {
  return {503, std::move(code), std::move(message), retry_after};
}

}  // namespace ommat
