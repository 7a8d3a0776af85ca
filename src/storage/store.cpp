#include "storage/store.h"

#include "base/ascii.h"
#include "storage/stored_file.h"
#include "storage/url.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxStorePathBytes = 4096;

struct SplitLocation {
  std::string scheme;  // in lower case; empty for a path
  std::string_view rest;
};

SplitLocation split_location(std::string_view location) {
  const std::size_t separator = location.find("://");
  if (separator == std::string_view::npos || separator == 0) return {"", location};
  std::string scheme = ascii::lower(location.substr(0, separator));
  if (scheme.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-") != std::string::npos) return {"", location};
  return {std::move(scheme), location.substr(separator + 3)};
}

std::string disk_path_of(const SplitLocation& location) {
  if (location.scheme.empty()) return std::string(location.rest);
  return percent_decode(location.rest.substr(location.rest.starts_with("localhost/") ? 9 : 0));
}

SharedStore open_location(const std::string& location, const StoreOptions& options, bool reuse_commit) {
  if (location.empty()) throw bad_input("the location is empty; give a path or a URL");
  if (location.find('\0') != std::string::npos) {
    throw bad_input("{}: holds a zero byte, which no path has", ascii::printable(shown_location(location)));
  }
  const SplitLocation split = split_location(location);
  if (!is_remote(location)) return open_disk_store(disk_path_of(split), options);
  if (is_http_url(location)) return open_http_store(location, options);
  if (split.scheme == "s3") return open_s3_store(split.rest, options);
  if (split.scheme == "hf") return open_hub_store(split.rest, options, reuse_commit);
  throw bad_input("{}: {}:// cannot be read; give a path, or an http(s)://, s3:// or hf:// address",
                  shown_url(location), split.scheme);
}

Error not_writable(const Store& store) {
  return bad_input("{}: cannot be written to; give a folder on disk or an s3:// address", store.name());
}

}  // namespace

void StoredFile::read_until(std::uint64_t offset, std::span<std::uint8_t> into, const std::stop_token& stop) const {
  if (!ByteRange{offset, into.size()}.lies_within(size_)) {
    throw bad_input("{}: ends after {} bytes, before the part that it points to; it may be cut short", name_, size_);
  }
  if (!into.empty()) fill(offset, into, stop);
}

Error StoredFile::changed() const {
  return failure("{}: changed while it was being read; start again once nothing writes to it", name_);
}

std::string inner_path(const Store& store, std::string_view path) {
  const auto bad_path = [&](std::string_view why) {
    return bad_input("{}: the path '{}' {}; a path must stay inside this folder", store.name(), ascii::printable(path),
                     why);
  };
  if (path.starts_with('/')) throw bad_path("is absolute");
  if (path.find('\0') != std::string_view::npos) throw bad_path("holds a zero byte");
  if (path.size() > kMaxStorePathBytes) throw bad_path(fmt::format("is longer than {} bytes", kMaxStorePathBytes));
  std::string inner;
  for (const std::string_view part : ascii::split(path, '/')) {
    if (part == "..") throw bad_path("has a '..' part");
    // Two slashes in a row are kept, since they are part of an S3 key.
    if (part != "." && !(part.empty() && inner.empty())) inner.append(part).push_back('/');
  }
  inner.erase(inner.find_last_not_of('/') + 1);
  return inner;
}

std::string join_path(std::string_view folder, std::string_view path) {
  const bool needs_slash = !folder.empty() && !path.empty() && !folder.ends_with('/');
  return fmt::format("{}{}{}", folder, needs_slash ? "/" : "", path);
}

SharedSource Store::open(std::string_view path) const {
  SharedSource source = find(path);
  if (!source) throw bad_input("{}: no such file; check the path", name_of(path));
  return source;
}

void Store::write(std::string_view /*path*/, ByteView /*content*/) const { throw not_writable(*this); }

void Store::write_from(std::string_view /*path*/, const std::filesystem::path& /*local_file*/) const {
  throw not_writable(*this);
}

void Store::remove(std::string_view /*path*/) const { throw not_writable(*this); }

std::string Store::name_of(std::string_view path) const { return join_path(name(), path); }

bool is_remote(std::string_view location) {
  const std::string scheme = split_location(location).scheme;
  return !scheme.empty() && scheme != "file";
}

SharedStore open_store(const std::string& location, const StoreOptions& options) {
  return open_location(location, options, /*reuse_commit=*/false);
}

SharedSource find_source(const std::string& location, const StoreOptions& options) {
  return open_location(location, options, /*reuse_commit=*/true)->find("");
}

SharedSource open_source(const std::string& location, const StoreOptions& options) {
  if (SharedSource source = find_source(location, options)) return source;
  std::error_code ignored;
  if (std::filesystem::is_directory(location, ignored)) throw bad_input("{}: is a folder; name a file in it", location);
  throw bad_input("{}: no such file; check the path", shown_location(location));
}

std::string resolve_location(const std::string& location, std::string_view reference) {
  if (!split_location(reference).scheme.empty() || reference.starts_with('/')) return std::string(reference);
  if (is_http_url(location)) return resolve_url(spaces_encoded(location), percent_encode_path(reference));
  const SplitLocation split = split_location(location);
  if (!is_remote(location)) return (std::filesystem::path(disk_path_of(split)).parent_path() / reference).string();

  // The bucket, or datasets/OWNER/NAME, cannot be left.
  std::size_t root = split.rest.find('/');
  for (int i = 0; i < 2 && split.scheme == "hf" && root != std::string_view::npos; ++i) {
    root = split.rest.find('/', root + 1);
  }
  const std::filesystem::path file = root == std::string_view::npos ? "" : split.rest.substr(root + 1);
  const std::string inner = (file.parent_path() / reference).lexically_normal().string();
  if (inner == ".." || inner.starts_with("../")) {
    throw bad_input("{}: the path '{}' leads out of its {}", shown_location(location), ascii::printable(reference),
                    split.scheme == "hf" ? "dataset" : "bucket");
  }
  return fmt::format("{}://{}/{}", split.scheme, split.rest.substr(0, root), inner);
}

std::string shown_location(const std::string& location) {
  if (!is_remote(location)) return location;
  const SplitLocation split = split_location(location);
  // In a key or a dataset's path, '?' and '#' are letters like any other.
  const bool has_user = split.rest.substr(0, split.rest.find('/')).find_first_of(":@") != std::string_view::npos;
  return (split.scheme == "s3" || split.scheme == "hf") && !has_user ? location : shown_url(location);
}

std::string version_of(const ByteSource& source) {
  const auto* file = dynamic_cast<const StoredFile*>(&source);
  return file == nullptr ? "" : file->version();
}

}  // namespace ommat
