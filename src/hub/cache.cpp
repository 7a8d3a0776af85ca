#include "hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <utility>

#include "base/ascii.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/pause.h"
#include "base/units.h"
#include "hub/client.h"
#include "hub/fingerprint.h"

namespace ommat::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMaxRefBytes = 256;
constexpr std::uint64_t kMaxListingBytes = 16 * kMiB;
constexpr std::chrono::milliseconds kLockPoll{50};

std::string folder_name(std::string repository) {
  return "models--" + repository.replace(repository.find('/'), 1, "--");
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

fs::path with_folder(const fs::path& file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (!error) return file;
  throw failure("{}: cannot make this folder ({}); set HF_HOME to a place with free space where you may write",
                file.parent_path().string(), error.message());
}

void touch(const fs::path& file) { const Descriptor made(with_folder(file), O_WRONLY | O_CREAT); }

// Where the file system has no locks we go on without: the checksum still guards the cache.
void lock(const Descriptor& file, const std::stop_token& stop) {
  while (flock(file.number(), LOCK_EX | LOCK_NB) != 0 && (errno == EWOULDBLOCK || errno == EINTR)) {
    pause_for(kLockPoll, stop);
  }
}

// Reads the file back, so that what is checked is what the disk holds.
bool matches(const Descriptor& content, const RemoteFile& file, const std::stop_token& stop) {
  const bool git_object = is_sha1(file.etag);
  Hasher hasher(git_object ? Hasher::Algorithm::sha1 : Hasher::Algorithm::sha256);
  if (git_object) hasher.add(as_bytes(fmt::format("blob {}{}", file.size, '\0')));
  return hash_of_file(std::move(hasher), content, stop) == file.etag;
}

void check_free_space(const fs::path& folder, const RemoteFile& file, std::uint64_t held) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  // Some network file systems report no capacity at all.
  if (error || space.capacity == 0 || held >= file.size || file.size - held <= space.free) return;
  throw failure("{}: the disk is too full for {}: it needs {}, and {} is free; free some space or set HF_HOME",
                folder.string(), file.name, format_size(file.size - held), format_size(space.available));
}

bool is_whole(const fs::path& blob, const RemoteFile& file, const std::stop_token& stop) {
  std::error_code error;
  return fs::file_size(blob, error) == file.size && !error && matches(Descriptor(blob, O_RDONLY), file, stop);
}

bool is_still_named(const Descriptor& file, const fs::path& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(file.number(), &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

// Where locks are granted to everyone, another process may publish or discard the partial file at any time.
void make_blob(const fs::path& blob, const RemoteFile& file, const std::function<void(const Descriptor&)>& complete,
               const std::stop_token& stop) {
  const fs::path partial = with_folder(blob) += ".incomplete";
  std::error_code error;
  for (bool has_discarded = false;;) {
    const Descriptor part(partial, O_RDWR | O_CREAT);
    const std::uint64_t held = part.size().value_or(0);
    check_free_space(blob.parent_path(), file, held);
    try {
      complete(part);
    } catch (const DamagedDownload&) {
      fs::remove(partial, error);
      throw;
    } catch (...) {
      if (part.size() == 0) fs::remove(partial, error);
      throw;
    }
    part.sync();
    if (matches(part, file, stop)) {
      const bool is_ours = is_still_named(part, partial);
      if (is_ours) fs::rename(partial, blob, error);
      if ((is_ours && !error) || is_whole(blob, file, stop)) return;
      if (is_ours) throw write_error(blob, error.value());
      continue;
    }
    if (is_still_named(part, partial)) fs::remove(partial, error);
    // What an earlier run left may be the damaged part, so try once more from the start.
    if (held > 0 && !std::exchange(has_discarded, true)) continue;
    throw failure("{}: the download does not match its checksum and was discarded; try again, and check any proxy",
                  file.name);
  }
}

void link(const fs::path& blob, const fs::path& name) {
  std::error_code error;
  if (fs::is_symlink(with_folder(name), error) && !is_file(name)) fs::remove(name, error);  // Its blob was deleted.
  fs::create_symlink(blob.lexically_relative(name.parent_path()), name, error);
  if (is_file(name)) return;  // Perhaps another process's.
  // Without links, as on exFAT and many shares, the snapshot holds the file itself.
  if (error) fs::rename(blob, name, error);
  if (error) throw write_error(name, error.value());
}

}  // namespace

Cache::Cache(const fs::path& root, const std::string& repository)
    : folder_(root / folder_name(repository)), locks_(root / ".locks" / folder_name(repository)) {}

std::optional<std::string> Cache::commit_of(const std::string& revision) const {
  if (is_sha1(revision)) return revision;
  try {
    std::string commit(ascii::trim(as_text(read_file(folder_ / "refs" / revision, kMaxRefBytes))));
    return is_sha1(commit) ? std::optional(commit) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Cache::set_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) write_shared_file(with_folder(folder_ / "refs" / revision), as_bytes(commit));
}

fs::path Cache::snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

bool Cache::has(const std::string& commit, const std::string& name) const { return is_file(snapshot(commit) / name); }

bool Cache::is_marked_absent(const std::string& commit, const std::string& name) const {
  return is_file(absence_mark(commit, name));
}

void Cache::mark_absent(const std::string& commit, const std::string& name) const {
  try {
    touch(absence_mark(commit, name));
  } catch (const Error&) {
    return;  // The mark only saves a request, and the cache may be read-only.
  }
}

std::optional<std::set<std::string>> Cache::listing(const std::string& commit) const {
  const fs::path file = folder_ / "trees" / (commit + ".json");
  try {
    const Json tree = parse_json(as_text(read_file(file, kMaxListingBytes)), file.string());
    if (!json_at(tree, "files").is_object() || json_at(tree, "format_version") != 1) return std::nullopt;
    std::set<std::string> names;
    for (const auto& entry : tree["files"].items()) names.insert(entry.key());
    return names;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool Cache::is_unfinished(const std::string& commit) const { return is_file(unfinished_mark(commit)); }

void Cache::mark_finished(const std::string& commit) const {
  std::error_code ignored;
  fs::remove(unfinished_mark(commit), ignored);
}

void Cache::add(const RemoteFile& file, const std::function<void(const Descriptor&)>& complete,
                const std::stop_token& stop) const {
  if (has(file.commit, file.name)) return;
  touch(unfinished_mark(file.commit));
  const Descriptor guard(with_folder(locks_ / (file.etag + ".lock")), O_RDWR | O_CREAT);
  lock(guard, stop);
  if (has(file.commit, file.name)) return;

  const fs::path blob = folder_ / "blobs" / file.etag;
  if (!is_whole(blob, file, stop)) make_blob(blob, file, complete, stop);
  link(blob, snapshot(file.commit) / file.name);
}

fs::path Cache::absence_mark(const std::string& commit, const std::string& name) const {
  return folder_ / ".no_exist" / commit / name;
}

fs::path Cache::unfinished_mark(const std::string& commit) const { return folder_ / (commit + ".unfinished"); }

}  // namespace ommat::hub
