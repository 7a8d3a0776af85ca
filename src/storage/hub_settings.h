#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "storage/http.h"

// The HF_* environment variables, read as huggingface_hub reads them, for the clients of both models and datasets.
namespace ommat::hub {

std::filesystem::path cache_folder();
bool is_offline();

struct Settings {
  static Settings load();

  [[nodiscard]] HttpRequest request_to(std::string url) const;

  // The Hub answers 401 to a token that has expired, even about what is public. Says whether `request` should be made
  // anew, since request_to() now leaves the token out. It does so throughout the process, until that fails too.
  [[nodiscard]] bool gives_up_token(const HttpRequest& request, const HttpResponse& response) const;

  // Whether it is one of the /resolve/ addresses, whose use the Hub limits.
  [[nodiscard]] bool is_resolve_url(const std::string& url) const;

  // Throws a bad_input if the response says that the token is invalid, or that the repository is gated or lacks the
  // revision. `name` is for the message, and `path` leads from the endpoint to the repository's page.
  void check_error_code(const HttpResponse& response, std::string_view name, std::string_view path,
                        std::string_view revision) const;
  // For a denied request. The Hub does not tell a private repository from a missing one.
  [[nodiscard]] Error not_visible(const HttpResponse& response, std::string_view name, std::string_view what) const;
  [[nodiscard]] std::string_view token_advice() const;

  std::string endpoint;
  std::optional<std::string> token;
  std::chrono::seconds stall_timeout{};
};

constexpr bool is_denied(int status) { return status == 401 || status == 403 || status == 404; }

}  // namespace ommat::hub
