#include "storage/hub_settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <functional>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "base/variables.h"
#include "storage/url.h"

namespace ommat::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMaxTokenBytes = 16 * kKiB;
constexpr std::uint64_t kDefaultStallSeconds = 30;
constexpr std::uint64_t kMaxStallSeconds = 86400;

// Hashes of tokens, which a forked child can read without a lock.
constinit std::atomic<std::size_t> token_given_up;
constinit std::atomic<std::size_t> token_told_of;

std::size_t hash_of_token(const std::string& token) { return std::hash<std::string>()(token); }

fs::path user_home() {
  if (const auto home = first_variable({"HOME"})) return *home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16 * kKiB> strings{};
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) throw bad_input("this user has no home folder for the model cache; set HF_HOME");
  return found->pw_dir;
}

// Values from service files and .env files reach us with their "~" unexpanded.
std::optional<fs::path> path_variable(std::initializer_list<const char*> names) {
  const std::optional<std::string> value = first_variable(names);
  if (!value) return std::nullopt;
  if (*value == "~" || value->starts_with("~/")) return user_home().concat(value->substr(1));
  return *value;
}

fs::path home_folder() {
  if (const auto folder = path_variable({"HF_HOME"})) return *folder;
  if (const auto folder = path_variable({"XDG_CACHE_HOME"})) return *folder / "huggingface";
  return user_home() / ".cache" / "huggingface";
}

std::string saved_token() {
  try {
    const std::optional<fs::path> file = path_variable({"HF_TOKEN_PATH"});
    return std::string(as_text(read_file(file ? *file : home_folder() / "token", kMaxTokenBytes)));
  } catch (const Error&) {
    return "";  // Public models need none, and the others' errors say how to give one.
  }
}

std::string read_endpoint() {
  std::string url = first_variable({"HF_ENDPOINT"}).value_or("https://huggingface.co");
  if (!is_http_url(url)) throw bad_input("HF_ENDPOINT is '{}'; start it with https:// or http://", shown_url(url));
  url.erase(url.find_last_not_of('/') + 1);
  return url;
}

std::optional<std::string> read_token() {
  const std::optional<std::string> given = first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  std::string text(ascii::trim(given ? *given : saved_token()));
  if (text.empty()) return std::nullopt;
  if (std::ranges::any_of(text, [](char c) { return c <= ' ' || c > '~'; })) {
    throw bad_input("{} holds characters that no token has; copy the token again",
                    given ? "HF_TOKEN" : "the Hugging Face token file");
  }
  return text;
}

std::chrono::seconds read_stall_timeout() {
  const std::string value = first_variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).value_or("0");
  const std::optional<std::uint64_t> seconds = ascii::to_number(value);
  if (!seconds) throw bad_input("HF_HUB_DOWNLOAD_TIMEOUT is '{}'; give whole seconds", value);
  return std::chrono::seconds(*seconds == 0 ? kDefaultStallSeconds : std::min(*seconds, kMaxStallSeconds));
}

}  // namespace

fs::path cache_folder() {
  if (const auto folder = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"})) return *folder;
  return home_folder() / "hub";
}

bool is_offline() {
  const std::string value = ascii::lower(first_variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

Settings Settings::load() { return {read_endpoint(), read_token(), read_stall_timeout()}; }

HttpRequest Settings::request_to(std::string url) const {
  HttpRequest request{.url = std::move(url), .stall_timeout = stall_timeout};
  if (token && hash_of_token(*token) != token_given_up) request.headers["authorization"] = "Bearer " + *token;
  return request;
}

bool Settings::gives_up_token(const HttpRequest& request, const HttpResponse& response) const {
  if (!token || response.status != 401 || !same_origin(response.url, endpoint)) return false;
  const bool was_sent = request.headers.contains("authorization");
  const std::size_t hash = hash_of_token(*token);
  token_given_up = was_sent ? hash : 0;
  if (was_sent && token_told_of.exchange(hash) != hash) {
    std::fputs(fmt::format("{}: refused your token, so it is asked without one\n", shown_url(endpoint)).c_str(),
               stderr);
  }
  return was_sent;
}

bool Settings::is_resolve_url(const std::string& url) const {
  if (!same_origin(url, endpoint)) return false;
  const std::string path = without_secrets(url);
  return path.find("/resolve/") < path.find("/api/resolve-cache/");
}

void Settings::check_error_code(const HttpResponse& response, std::string_view name, std::string_view path,
                                std::string_view revision) const {
  const std::string_view code = response.header("x-error-code");
  const std::string page = shown_url(fmt::format("{}/{}", endpoint, path));
  if (token && response.status == 401 && same_origin(response.url, endpoint)) {
    throw bad_input(
        "{}: {} refused your token (HF_TOKEN or the saved one), which may have expired, and shows nothing of this name "
        "without it; get a new token, or check the name",
        name, shown_url(endpoint));
  }
  if (code == "GatedRepo") throw bad_input("{}: is gated; accept its terms at {}, and {}", name, page, token_advice());
  if (code == "RevisionNotFound") {
    throw bad_input("{}: has no revision '{}'; see its branches and tags at {}", name, revision, page);
  }
}

Error Settings::not_visible(const HttpResponse& response, std::string_view name, std::string_view what) const {
  return bad_input("{}: is {} that {} shows (HTTP {}); check the name, or if it is private, {}", name, what,
                   shown_url(endpoint), response.status, token_advice());
}

std::string_view Settings::token_advice() const {
  return token ? "check that your token (HF_TOKEN or the saved one) may read it"
               : "set HF_TOKEN to a token that may read it";
}

}  // namespace ommat::hub
