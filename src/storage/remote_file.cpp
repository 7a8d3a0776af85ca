#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <optional>
#include <utility>

#include "base/ascii.h"
#include "base/fork.h"
#include "base/units.h"
#include "storage/remote_server.h"

namespace ommat {
namespace {

// Opening a file is a GET of its start, since a signed link allows no HEAD. A small file then needs nothing more.
constexpr std::uint64_t kFirstReadBytes = 4 * kKiB;

// Up to this, a file costs less than a second request and the connection that is lost by breaking off the first.
constexpr std::uint64_t kMaxUnaskedBytes = 256 * kKiB;

// From a server that ignores Range, a file is kept whole in memory.
constexpr std::uint64_t kMaxWholeFileBytes = 64 * kMiB;
constexpr std::uint64_t kMaxAllWholeFilesBytes = 512 * kMiB;
constinit std::atomic<std::uint64_t> whole_files_bytes;

struct ContentRange {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  std::uint64_t total = 0;
};

// "bytes 0-99/1000"
ContentRange content_range_of(const HttpResponse& head, const std::string& name) {
  const std::string_view text = head.header("content-range");
  const std::size_t dash = text.find('-');
  const std::size_t slash = text.find('/');
  if (text.starts_with("bytes ") && dash < slash && slash != std::string_view::npos) {
    const auto first = ascii::to_number(text.substr(6, dash - 6));
    const auto last = ascii::to_number(text.substr(dash + 1, slash - dash - 1));
    const auto total = ascii::to_number(text.substr(slash + 1));
    if (first && last && total && first <= last && last < total) return {*first, *last, *total};
  }
  throw failure("{}: the server describes a part of it as '{}', which cannot be used; check the server and any proxy",
                name, ascii::printable(text));
}

std::string version_in(const HttpResponse& head) {
  return head.header("etag").empty() ? std::string(head.header("last-modified")) : head.etag();
}

Error range_ignored(const std::string& name) {
  return failure(
      "{}: the server ignores Range, so it can only be read whole, and the limit for that is {} a file and {} in all; "
      "use a server that sends byte ranges (python -m http.server does not), or download it",
      name, format_size(kMaxWholeFileBytes), format_size(kMaxAllWholeFilesBytes));
}

NetworkError bad_transfer(const std::string& name, std::string_view what) {
  return {NetworkError::Kind::broken,
          fmt::format("{}: the server sent {}; try again, and check any proxy", name, what)};
}

// Asks so that a link that the server redirects to serves any range. A mirror may send the file itself instead. That is
// taken only if it has at most `most_whole` bytes; otherwise the mirror is asked again, for the range.
HttpResponse send_for_link(const RemoteServer& server, HttpRequest request, std::uint64_t most_whole,
                           const std::stop_token& stop = {}) {
  if (!server.signs_range(request.url)) return server.send(std::move(request), stop);
  struct SentWhole : std::exception {};
  HttpRequest resolve = request;
  resolve.withholds_range = [&](const std::string& url) { return server.signs_range(url); };
  resolve.on_head = [&](const HttpResponse& head) {
    if (server.signs_range(head.url) && head.content_length().value_or(UINT64_MAX) > most_whole) throw SentWhole();
    request.on_head(head);
  };
  try {
    return server.send(std::move(resolve), stop);
  } catch (const SentWhole&) {
    return server.send(std::move(request), stop);
  }
}

// Where later ranges are to be asked for, if that saves a step. For such a mirror it is the file's own address.
std::string link_after(const RemoteServer& server, const std::string& asked_url, const HttpResponse& response) {
  return response.url != asked_url || server.signs_range(asked_url) ? response.url : "";
}

struct FirstRead {
  std::uint64_t size = 0;
  std::string version;
  bool is_version_linked = false;
  std::string link;  // where the redirects led, if there were any
  Bytes start;
};

class RangedFile final : public StoredFile {
 public:
  RangedFile(std::shared_ptr<const RemoteServer> server, std::string path, std::string name, FirstRead first)
      : StoredFile(std::move(name), first.size, std::move(first.version)),
        server_(std::move(server)),
        path_(std::move(path)),
        start_(std::move(first.start)),
        is_version_linked_(first.is_version_linked),
        link_(std::move(first.link)) {
    whole_files_bytes += whole_bytes();
  }
  RangedFile(const RangedFile&) = delete;
  RangedFile& operator=(const RangedFile&) = delete;
  ~RangedFile() override { whole_files_bytes -= whole_bytes(); }

  [[nodiscard]] bool is_local() const override { return start_.size() == size(); }

 private:
  [[nodiscard]] std::uint64_t whole_bytes() const { return start_.size() > kFirstReadBytes ? start_.size() : 0; }

  void fill(std::uint64_t offset, std::span<std::uint8_t> into, const std::stop_token& stop) const override {
    std::uint64_t filled = offset < start_.size() ? std::min(into.size(), start_.size() - offset) : 0;
    if (filled > 0) std::copy_n(&start_[offset], filled, into.data());
    if (filled == into.size()) return;

    const auto attempt = [&] {
      const std::string link = current_link();
      HttpResponse response = fetch_rest(link, offset, into, filled, stop);
      // A signed link has expired, so the server is asked for a new one.
      const bool refused = response.status / 100 == 4 && response.status != 429;
      if (refused && !link.empty()) response = fetch_rest("", offset, into, filled, stop);
      if (response.ok() && filled < into.size()) throw bad_transfer(name(), "less than was asked for");
      return response;
    };
    const HttpResponse response = server_->retry(name(), attempt, stop, filled);
    if (response.status == 416 || server_->is_not_found(response)) throw changed();
    if (!response.ok()) throw server_->error_for(response, name());
  }

  // One try at what `into` still lacks.
  HttpResponse fetch_rest(const std::string& link, std::uint64_t offset, std::span<std::uint8_t> into,
                          std::uint64_t& filled, const std::stop_token& stop) const {
    if (filled == into.size()) return {.status = 206};  // The connection broke after the last byte.
    HttpRequest request = server_->request_for(path_);
    const std::string original_url = request.url;
    if (!link.empty()) redirect(request, link);
    request.headers["range"] = fmt::format("bytes={}-{}", offset + filled, offset + into.size() - 1);

    request.should_follow = [&, own = std::move(request.should_follow)](const HttpResponse& moved) {
      if (is_version_linked_) check_version(server_->linked_version(moved));
      return !own || own(moved);
    };

    std::uint64_t position = 0;  // in the file, of the body's next byte
    request.on_head = [&](const HttpResponse& head) { position = checked_start(head, offset + filled); };
    request.on_body = [&](ByteView piece) {
      server_->counters().bytes += piece.size();
      if (piece.size() > size() - position) throw bad_transfer(name(), "more than the file holds");
      const std::uint64_t next = offset + filled;
      const std::uint64_t end = std::min(position + piece.size(), offset + into.size());
      if (next < end) {
        std::copy_n(&piece[next - position], end - next, &into[filled]);
        filled += end - next;
      }
      position += piece.size();
    };
    HttpResponse response =
        link.empty() ? send_for_link(*server_, std::move(request), 0, stop) : server_->send(std::move(request), stop);
    if (response.ok() && response.url != link) {
      const ForkSafeLock lock(mutex_);
      link_ = link_after(*server_, original_url, response);
    }
    return response;
  }

  void check_version(const std::string& now) const {
    if (!server_->is_pinned() && !now.empty() && !version().empty() && now != version()) throw changed();
  }

  // Where in the file the body starts.
  [[nodiscard]] std::uint64_t checked_start(const HttpResponse& head, std::uint64_t wanted) const {
    if (!is_version_linked_) check_version(version_in(head));
    if (head.status != 206) {
      if (head.content_length().value_or(size()) != size()) throw changed();
      if (size() > kMaxWholeFileBytes) throw range_ignored(name());
      return 0;
    }
    const ContentRange range = content_range_of(head, name());
    if (range.total != size()) throw changed();
    if (range.first > wanted) throw bad_transfer(name(), "another range than was asked for");
    return range.first;
  }

  [[nodiscard]] std::string current_link() const {
    const ForkSafeLock lock(mutex_);
    return link_;
  }

  std::shared_ptr<const RemoteServer> server_;
  std::string path_;
  Bytes start_;
  bool is_version_linked_;
  mutable std::mutex mutex_;
  mutable std::string link_;
};

// One try.
HttpResponse open_remote_file(const RemoteServer& server, const std::string& path, const std::string& name,
                              FirstRead& first) {
  first = {};
  HttpRequest request = server.request_for(path);
  const std::string original_url = request.url;
  request.headers["range"] = fmt::format("bytes=0-{}", kFirstReadBytes - 1);
  request.should_follow = [&, own = std::move(request.should_follow)](const HttpResponse& moved) {
    if (first.version.empty()) first.version = server.linked_version(moved);
    first.is_version_linked = !first.version.empty();
    return !own || own(moved);
  };
  bool whole = false;
  const auto check_size = [&](std::uint64_t bytes) {
    if (bytes <= kFirstReadBytes) return;
    if (bytes > kMaxWholeFileBytes || whole_files_bytes + bytes > kMaxAllWholeFilesBytes) throw range_ignored(name);
  };
  request.on_head = [&](const HttpResponse& head) {
    if (first.version.empty()) first.version = version_in(head);
    whole = head.status != 206;
    if (whole) {
      const std::uint64_t announced = head.content_length().value_or(0);
      check_size(announced);
      first.start.reserve(announced);
      return;
    }
    const ContentRange range = content_range_of(head, name);
    if (range.first != 0) throw bad_transfer(name, "another range than was asked for");
    first.size = range.total;
  };
  request.on_body = [&](ByteView piece) {
    server.counters().bytes += piece.size();
    check_size(first.start.size() + piece.size());
    if (!whole && first.start.size() + piece.size() > first.size) {
      throw bad_transfer(name, "more than the file holds");
    }
    first.start.insert(first.start.end(), piece.begin(), piece.end());
  };
  HttpResponse response = send_for_link(server, std::move(request), kMaxUnaskedBytes);
  if (whole) first.size = first.start.size();
  first.link = link_after(server, original_url, response);
  return response;
}

}  // namespace

std::shared_ptr<const StoredFile> find_remote_file(const std::shared_ptr<const RemoteServer>& server,
                                                   const std::string& path, const std::string& name) {
  FirstRead first;
  const HttpResponse response = server->retry(name, [&] { return open_remote_file(*server, path, name, first); });
  if (server->is_not_found(response)) return nullptr;
  if (response.url.ends_with('/') && response.ok() && response.header("content-type").starts_with("text/html")) {
    return nullptr;  // A folder's index page.
  }
  const bool empty = response.status == 416;  // Only an empty file has no first byte.
  if (!response.ok() && !empty) throw server->error_for(response, name);
  if (empty && first.version.empty()) first.version = version_in(response);
  return std::make_shared<RangedFile>(server, path, name, std::move(first));
}

}  // namespace ommat
