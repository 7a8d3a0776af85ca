#include "hub/client.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/pause.h"
#include "base/units.h"
#include "storage/hub_settings.h"
#include "storage/url.h"

namespace ommat::hub {
namespace {

constexpr int kMaxRetries = 6;
constexpr std::chrono::milliseconds kFirstBackoff{250};  // Doubles each time.
constexpr std::uint64_t kMaxRetryAfterSeconds = 30;

bool is_temporary(int status) { return status == 408 || status == 429 || status >= 500; }

// A redirect to the store of large files carries the file's own hash and size; the store's headers do not.
bool describes_linked_file(const HttpResponse& response) {
  return response.status / 100 == 3 && !response.header("x-linked-etag").empty() &&
         !response.header("x-linked-size").empty();
}

std::string_view first_header(const HttpResponse& response, std::string_view name, std::string_view fallback) {
  return response.header(name).empty() ? response.header(fallback) : response.header(name);
}

std::string bare_etag(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  return std::string(ascii::trim(etag, "\""));
}

}  // namespace

Client::Client(ModelName model, std::stop_token stop)
    : model_(std::move(model)),
      stop_(std::move(stop)),
      endpoint_(endpoint()),
      token_(token()),
      stall_timeout_(stall_timeout()) {}

std::optional<RemoteFile> Client::find(const std::string& revision, const std::string& name) {
  RemoteFile file{.name = name};
  const auto note_commit = [&](const HttpResponse& response) {
    if (const std::string_view commit = response.header("x-repo-commit"); !commit.empty()) file.commit = commit;
  };
  HttpRequest request = request_for(HttpMethod::head, revision, name);
  request.should_follow = [&](const HttpResponse& redirect) {
    note_commit(redirect);
    return !describes_linked_file(redirect);
  };
  const HttpResponse response = retry([&] { return http_.send(request); });

  // Mirrors send no error code, and their 404 can mean the file alone only once the repository is known to exist.
  const std::string_view code = response.header("x-error-code");
  if (response.status == 404 && (code == "EntryNotFound" || (code.empty() && found_one_))) return std::nullopt;
  if (!response.ok() && !describes_linked_file(response)) throw refusal(response, name);

  note_commit(response);
  file.etag = bare_etag(first_header(response, "x-linked-etag", "etag"));
  const std::optional<std::uint64_t> size = ascii::to_number(first_header(response, "x-linked-size", "content-length"));
  const auto unusable = [&](std::string_view what) {
    return failure("{}: the answer has no valid {}, so it is not the Hub's; check HF_ENDPOINT and any proxy",
                   shown_url(request.url), what);
  };
  if (!is_sha1(file.commit) || (is_sha1(revision) && file.commit != revision)) throw unusable("commit");
  if (!is_sha1(file.etag) && !is_sha256(file.etag)) throw unusable("checksum");
  if (!size) throw unusable("size");
  file.size = *size;
  found_one_ = true;
  return file;
}

void Client::download(const RemoteFile& file, const Descriptor& part,
                      const std::function<void(std::uint64_t)>& on_progress) {
  std::uint64_t held = part.size().value_or(0);
  std::uint64_t most_held = held;
  if (held >= file.size) return;

  HttpRequest request = request_for(HttpMethod::get, file.commit, file.name);
  const std::string shown = shown_url(request.url);
  const auto start_over = [&] {
    part.clear();
    held = 0;
  };
  request.on_head = [&](const HttpResponse& head) {
    if (head.status != 206) {
      start_over();  // The server ignored the range.
    } else if (!head.header("content-range").starts_with(fmt::format("bytes {}-", held))) {
      start_over();
      throw NetworkError(NetworkError::Kind::broken, shown + ": the server sent another range than was asked for");
    }
    on_progress(held);
  };
  request.on_body = [&](ByteView piece) {
    if (piece.size() > file.size - held) {
      start_over();
      throw failure("{}: the server sent more than the {} that it announced; try again, and check any proxy", shown,
                    format_size(file.size));
    }
    part.write(piece);
    held += piece.size();
    most_held = std::max(most_held, held);
    on_progress(held);
  };

  const auto attempt = [&] {
    request.headers.erase("range");
    if (held > 0) request.headers["range"] = fmt::format("bytes={}-", held);
    HttpResponse response = http_.send(request);
    const bool range_refused = response.status == 416 && held > 0;
    if (range_refused) start_over();
    if (range_refused || (response.ok() && held < file.size)) {
      throw NetworkError(NetworkError::Kind::broken, shown + ": the download ended early; try again");
    }
    return response;
  };
  const HttpResponse response = retry(attempt, most_held);
  if (!response.ok()) throw refusal(response, file.name);
}

HttpRequest Client::request_for(HttpMethod method, const std::string& revision, const std::string& name) const {
  HttpRequest request{.method = method,
                      .url = fmt::format("{}/{}/resolve/{}/{}", endpoint_, model_.repository, percent_encode(revision),
                                         percent_encode(name, /*kept=*/"/")),
                      .headers = {{"accept-encoding", "identity"}},
                      .stall_timeout = stall_timeout_,
                      .stop = stop_};
  if (token_) request.headers["authorization"] = "Bearer " + *token_;
  return request;
}

HttpResponse Client::retry(const std::function<HttpResponse()>& attempt, const std::uint64_t& gained) {
  int retries = 0;
  while (true) {
    const std::uint64_t before = gained;
    std::optional<std::uint64_t> retry_after;
    try {
      HttpResponse response = attempt();
      reached_ = true;
      if (!is_temporary(response.status) || retries == kMaxRetries) return response;
      retry_after = ascii::to_number(response.header("retry-after"));
    } catch (const NetworkError& error) {
      if (gained > before) retries = 0;
      // A machine without a network should hear so at once.
      const bool never_reached = error.kind() == NetworkError::Kind::unreachable && !reached_;
      if (error.kind() == NetworkError::Kind::rejected || never_reached || retries == kMaxRetries) throw;
    }
    const std::chrono::milliseconds backoff = kFirstBackoff * (1 << retries++);
    pause_for(retry_after ? std::chrono::seconds(std::min(*retry_after, kMaxRetryAfterSeconds)) : backoff, stop_);
  }
}

Error Client::refusal(const HttpResponse& response, const std::string& name) const {
  const std::string_view code = response.header("x-error-code");
  const std::string page = shown_url(endpoint_ + '/' + model_.repository);
  const std::string_view sign_in = token_ ? "check that your token (HF_TOKEN or the saved one) may read it"
                                          : "set HF_TOKEN to a token that may read it";
  if (code == "GatedRepo") {
    return bad_input("{}: is gated; accept its terms at {}, and {}", model_.repository, page, sign_in);
  }
  if (code == "RevisionNotFound") {
    return bad_input("{}: has no revision '{}'; see its branches and tags at {}", model_.repository, model_.revision,
                     page);
  }
  // The Hub does not tell a private repository from a missing one.
  const bool denied = response.status == 401 || response.status == 403 || response.status == 404;
  if (denied && !found_one_) {
    return bad_input(
        "{}: is no folder here, and no model that {} shows (HTTP {}); check the name, or if it is private, {}",
        model_.shown(), shown_url(endpoint_), response.status, sign_in);
  }
  return failure("{}: {} answered HTTP {} for {}; {}", model_.shown(), shown_url(endpoint_), response.status, name,
                 is_temporary(response.status) ? "try again later" : sign_in);
}

}  // namespace ommat::hub
