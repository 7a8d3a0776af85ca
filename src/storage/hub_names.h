#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Every name from a user, a server or the cache becomes part of a path, and passes one of these checks first.
namespace ommat::hub {

struct ModelName {
  std::string repository;  // OWNER/NAME
  std::string revision;    // a branch, a tag or a commit

  // Nothing unless `text` is OWNER/NAME[@REVISION].
  static std::optional<ModelName> parse(std::string_view text);

  [[nodiscard]] std::string shown() const { return revision == "main" ? repository : repository + '@' + revision; }
};

// One file at one commit.
struct RemoteFile {
  std::string name;
  std::string commit;
  std::string etag;  // The SHA-256 of a large file, or the git object id of a small one.
  std::uint64_t size = 0;
  std::string link;  // Where the Hub redirected to, if it did.
};

bool is_sha1(std::string_view text);
bool is_sha256(std::string_view text);

// Printable ASCII of at most 255 bytes, with no empty, "." or ".." part.
bool is_inner_path(std::string_view text);

}  // namespace ommat::hub
