#include "server/downloads.h"

#include "base/error.h"
#include "server/http/http_error.h"
#include "storage/http.h"
#include "storage/url.h"

namespace ommat {
namespace {

// Null for a part that has its file, or needs none.
const std::string* pending_url(const Part& part) {
  if (const auto* picture = std::get_if<Picture>(&part))
    return picture->file || picture->document ? nullptr : &picture->url;
  const auto* video = std::get_if<Video>(&part);
  return video == nullptr || video->file ? nullptr : &video->url;
}

void set_file(Part& part, Bytes file) {
  auto shared = std::make_shared<const Bytes>(std::move(file));
  if (auto* picture = std::get_if<Picture>(&part)) {
    picture->file = std::move(shared);
  } else {
    std::get<Video>(part).file = source_of(std::move(shared));
  }
}

// Always a 400: the official clients would otherwise send the whole request twice more.
HttpError download_failed(const std::string& message) { return {400, "media_download_failed", message}; }

void get(HttpClient& client, const HttpRequest& request) {
  const std::string name = shown_url(request.url);
  try {
    const HttpResponse response = client.send(request);
    if (response.ok()) return;
    throw download_failed(fmt::format("{}: the server answered HTTP {}; check the address", name, response.status));
  } catch (const NetworkError& error) {
    if (error.kind() != NetworkError::Kind::forbidden) throw download_failed(error.what());
    throw HttpError(400, "media_url_forbidden",
                    name +
                        ": leads to a private or local address; send the file as a data: URL, or ask the operator "
                        "to add its network to 'allow_networks' under [media]");
  }
}

}  // namespace

std::vector<Part*> media_to_download(Request& request, const DownloadLimits& limits) {
  std::vector<Part*> media;
  for (Message& message : request.messages) {
    for (Part& part : message.parts) {
      const std::string* pending = pending_url(part);
      if (pending == nullptr) continue;
      const std::string& url = *pending;
      if (!is_http_url(url) || url.size() > kMaxMediaUrlBytes || url.find('\0') != std::string::npos) {
        throw HttpError(400, "media_url_forbidden",
                        fmt::format("{}: is not an http or https URL of at most {}; send a file as a data: URL",
                                    shown_url(url), format_size(kMaxMediaUrlBytes)));
      }
      media.push_back(&part);
    }
  }
  if (media.size() > limits.max_urls) {
    throw HttpError(400, "too_many_media_urls",
                    fmt::format("the request has {} media URLs, and the limit is {}; send the rest as data: URLs",
                                media.size(), limits.max_urls));
  }
  return media;
}

void download(const std::vector<Part*>& media, const DownloadLimits& limits, ByteBudget::Lease& memory,
              const std::stop_token& stop) {
  const Instant deadline = Clock::now() + limits.timeout;
  const auto stall_timeout = ceil<std::chrono::milliseconds>(limits.timeout);
  HttpClient client;
  std::uint64_t total = 0;
  for (Part* part : media) {
    const std::string& url = *pending_url(*part);
    const auto check_size = [&](std::uint64_t more) {
      if (more <= limits.max_bytes - total) return;
      throw HttpError(400, "media_too_large",
                      fmt::format("{}: takes the request's downloads past {}; use smaller or fewer files",
                                  shown_url(url), format_size(limits.max_bytes)));
    };
    Bytes file;
    HttpRequest request{.url = spaces_encoded(url), .stall_timeout = stall_timeout, .deadline = deadline, .stop = stop};
    request.may_connect = [&](const IpAddress& address) { return is_permitted(address, limits.allowed); };
    request.on_head = [&](const HttpResponse& head) {
      const std::uint64_t declared = head.content_length().value_or(0);
      check_size(declared);
      file.reserve(declared);
    };
    request.on_body = [&](ByteView piece) {
      check_size(piece.size());
      total += piece.size();
      memory.grow_to(total);
      file.insert(file.end(), piece.begin(), piece.end());
    };
    get(client, request);
    set_file(*part, std::move(file));
  }
}

}  // namespace ommat
