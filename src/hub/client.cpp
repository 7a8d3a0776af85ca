#include "hub/client.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/ascii.h"
#include "base/pause.h"
#include "base/units.h"
#include "storage/retry.h"
#include "storage/url.h"

namespace ommat::hub {
namespace {

constexpr int kMaxRetries = 6;
constexpr std::chrono::milliseconds kFirstBackoff{250};

// A redirect to the store of large files carries the file's own hash and size; the store's headers do not.
bool describes_linked_file(const HttpResponse& response) {
  return response.status / 100 == 3 && !response.header("x-linked-etag").empty() &&
         !response.header("x-linked-size").empty();
}

}  // namespace

std::optional<RemoteFile> Client::find(const std::string& revision, const std::string& name) {
  RemoteFile file{.name = name};
  const auto note_commit = [&](const HttpResponse& response) {
    if (const std::string_view commit = response.header("x-repo-commit"); !commit.empty()) file.commit = commit;
  };
  const HttpResponse response = retry([&] {
    return send([&] {
      HttpRequest request = request_for(HttpMethod::head, revision, name);
      request.should_follow = [&](const HttpResponse& redirect) {
        note_commit(redirect);
        return !describes_linked_file(redirect);
      };
      return request;
    });
  });

  // Mirrors send no error code, and their 404 can mean the file alone only once the repository is known to exist.
  const std::string_view code = response.header("x-error-code");
  if (response.status == 404 && (code == "EntryNotFound" || (code.empty() && repository_exists_))) return std::nullopt;
  if (!response.ok() && !describes_linked_file(response)) throw error_for(response, name);

  note_commit(response);
  file.etag = response.etag(response.header("x-linked-etag").empty() ? "etag" : "x-linked-etag");
  const std::string_view linked_size = response.header("x-linked-size");
  const std::optional<std::uint64_t> size =
      linked_size.empty() ? response.content_length() : ascii::to_number(linked_size);
  const auto unusable = [&](std::string_view what) {
    return failure("{}: the answer has no valid {}, so it is not the Hub's; check HF_ENDPOINT and any proxy",
                   shown_url(url_of(revision, name)), what);
  };
  if (!is_sha1(file.commit) || (is_sha1(revision) && file.commit != revision)) throw unusable("commit");
  if (!is_sha1(file.etag) && !is_sha256(file.etag)) throw unusable("checksum");
  if (!size) throw unusable("size");
  file.size = *size;
  const std::string link =
      response.ok() ? response.url : resolve_url(response.url, std::string(response.header("location")));
  if (is_http_url(link) && !hub_.is_resolve_url(link)) file.link = link;
  repository_exists_ = true;
  return file;
}

void Client::download(const RemoteFile& file, const Descriptor& part,
                      const std::function<void(std::uint64_t)>& on_progress) {
  std::uint64_t held = part.size().value_or(0);
  std::uint64_t most_held = held;
  if (held >= file.size) return;

  const std::string shown = shown_url(url_of(file.commit, file.name));
  const auto start_over = [&] { held = 0; };
  const auto on_head = [&](const HttpResponse& head) {
    if (head.status != 206) {
      start_over();  // The server ignored the range.
    } else if (!head.header("content-range").starts_with(fmt::format("bytes {}-", held))) {
      start_over();
      throw NetworkError(NetworkError::Kind::broken, shown + ": the server sent another range than was asked for");
    }
    if (lseek(part.number(), static_cast<off_t>(held), SEEK_SET) < 0) throw write_error(file.name, errno);
    on_progress(held);
  };
  const auto on_body = [&](ByteView piece) {
    if (piece.size() > file.size - held) {
      throw DamagedDownload(
          failure("{}: the server sent more than the {} that it announced; try again, and check any proxy", shown,
                  format_size(file.size)));
    }
    part.write(piece);
    held += piece.size();
    most_held = std::max(most_held, held);
    on_progress(held);
  };

  std::string link = file.link;
  const auto make_request = [&] {
    HttpRequest request = request_for(HttpMethod::get, file.commit, file.name);
    if (!link.empty()) redirect(request, link);
    if (held > 0) request.headers["range"] = fmt::format("bytes={}-", held);
    request.on_head = on_head;
    request.on_body = on_body;
    return request;
  };
  const auto attempt = [&] {
    HttpResponse response = send(make_request);
    // The link has expired, or a mirror signed it for HEAD alone.
    if (!link.empty() && (is_denied(response.status) || response.status == 400 || response.status == 410)) {
      link.clear();
      response = send(make_request);
    }
    const bool range_refused = response.status == 416 && held > 0;
    if (range_refused) start_over();
    if (range_refused || (response.ok() && held < file.size)) {
      throw NetworkError(NetworkError::Kind::broken, shown + ": the download ended early; try again");
    }
    return response;
  };
  const HttpResponse response = retry(attempt, most_held);
  if (!response.ok()) throw error_for(response, file.name);
}

std::string Client::url_of(const std::string& revision, const std::string& name) const {
  return fmt::format("{}/{}/resolve/{}/{}", hub_.endpoint, model_.repository, percent_encode(revision),
                     percent_encode_path(name));
}

HttpRequest Client::request_for(HttpMethod method, const std::string& revision, const std::string& name) const {
  HttpRequest request = hub_.request_to(url_of(revision, name));
  request.method = method;
  request.headers["accept-encoding"] = "identity";
  request.stop = stop_;
  return request;
}

HttpResponse Client::send(const std::function<HttpRequest()>& make_request) {
  HttpResponse response;
  for (int tries = 0; tries < 2; ++tries) {
    const HttpRequest request = make_request();
    response = http_.send(request);
    if (!hub_.gives_up_token(request, response)) break;
  }
  return response;
}

HttpResponse Client::retry(const std::function<HttpResponse()>& attempt, const std::uint64_t& progress) {
  const auto wait = [this](int failures, const HttpResponse& response) {
    pause_for(announce_asked_wait(response, model_.shown()).value_or(backoff(kFirstBackoff, failures)), stop_);
  };
  return with_retries({.max_retries = kMaxRetries, .wait = wait}, attempt, reached_, progress);
}

Error Client::error_for(const HttpResponse& response, const std::string& name) const {
  hub_.check_error_code(response, model_.repository, model_.repository, model_.revision);
  if (is_denied(response.status) && !repository_exists_) {
    return hub_.not_visible(response, model_.shown(), "no folder here, and no model");
  }
  return failure("{}: {} answered HTTP {} for {}; {}", model_.shown(), shown_url(hub_.endpoint), response.status, name,
                 is_temporary_status(response.status) ? "try again later" : hub_.token_advice());
}

}  // namespace ommat::hub
