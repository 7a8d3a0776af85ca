#include "sources/file_tree.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "base/ascii.h"
#include "base/hash.h"
#include "sources/kinds.h"
#include "sources/names.h"
#include "storage/archive.h"
#include "storage/url.h"

namespace ommat {
namespace {

constexpr std::uint64_t kLocalReadAheadBytes = 16 * kKiB;
constexpr std::uint64_t kRemoteReadAheadBytes = 4 * kMiB;

class FolderTree final : public FileTree {
 public:
  FolderTree(const std::string& location, SharedStore store)
      : store_(std::move(store)), files_(FileSet::in_folder(location, store_, {})) {}

  void walk(const Visitor& visit, const std::stop_token& stop) const override {
    store_->list("", [&](const FileInfo& file) {
      if (stop.stop_requested()) throw cancelled();
      return visit({file.path, file.size, file_version(file.size, file.version), file.path,
                    [&] { return store_->open(file.path); }});
    });
  }

  [[nodiscard]] OpenedFile open(const std::string& location) const override {
    const SharedSource file = store_->open(location);
    return {id_of_path(location), file, file_version(*file)};
  }

  [[nodiscard]] std::string address_of(const std::string& location) const override {
    return address_of_location(files_.location_of(location));
  }

  [[nodiscard]] bool is_remote() const override { return !store_->local_folder(); }

 private:
  SharedStore store_;
  FileSet files_;
};

// Without "./" or "/" at its start, and with forward slashes for the backslashes of Windows.
std::string plain_member_path(std::string path) {
  std::ranges::replace(path, '\\', '/');
  while (path.starts_with('/') || path.starts_with("./")) path.erase(0, path.find('/') + 1);
  return path;
}

// All that opening a member takes, so that no archive is listed twice.
struct MemberLocation {
  ArchiveMember member;
  std::string archive;
  std::string digest;
  bool is_in_zip = false;

  [[nodiscard]] std::string text() const {
    return fmt::format("{} {} {} {} {} {} {}{}", digest, is_in_zip ? 1 : 0, static_cast<int>(member.form),
                       member.offset, member.size, archive.size(), archive, member.path);
  }

  static MemberLocation parse(std::string_view text) {
    const auto word = [&text] {
      const std::string_view first = text.substr(0, text.find(' '));
      text.remove_prefix(std::min(first.size() + 1, text.size()));
      return first;
    };
    const auto number = [&](std::uint64_t most) {
      const std::optional<std::uint64_t> value = ascii::to_number(word());
      if (!value || *value > most) throw failure("the source is no longer what was listed; run the job again");
      return *value;
    };
    MemberLocation location{.digest = std::string(word()), .is_in_zip = number(1) == 1};
    location.member.form = static_cast<ArchiveMember::Form>(number(static_cast<int>(ArchiveMember::Form::link)));
    location.member.offset = number(UINT64_MAX);
    location.member.size = number(UINT64_MAX);
    location.archive = text.substr(0, std::min(number(UINT64_MAX), text.size()));
    location.member.path = text.substr(location.archive.size());
    return location;
  }

  [[nodiscard]] std::string path() const {
    return (archive.empty() ? "" : archive + "/") + plain_member_path(member.path);
  }
};

class ArchiveTree final : public FileTree {
 public:
  explicit ArchiveTree(FileSet archives) : archives_(std::move(archives)) {}

  void walk(const Visitor& visit, const std::stop_token& stop) const override {
    bool goes_on = true;
    for (auto path = archives_.paths.begin(); goes_on && path != archives_.paths.end(); ++path) {
      const SharedSource whole = archives_.open(*path);
      const SharedSource file = with_read_ahead(whole, is_remote() ? kRemoteReadAheadBytes : kLocalReadAheadBytes);
      MemberLocation at{.archive = *path,
                        .digest = FileSet::version_digest(*whole),
                        .is_in_zip = sniff_archive(*whole) == ArchiveFormat::zip};
      list_archive(file, archives_.location_of(*path), [&](const ArchiveMember& member) {
        if (stop.stop_requested()) throw cancelled();
        at.member = member;
        // A tar has no checksums, and those who write datasets often give all its files one time.
        const std::string version = at.is_in_zip ? fmt::format("crc {:08x}", member.crc) : at.digest;
        // A zip's members lie apart from its directory, so reading ahead helps only with the directory.
        const auto open = [&] { return open_member(at.is_in_zip ? whole : file, member, id_of_path(at.path())); };
        goes_on = visit({at.path(), member.size, file_version(member.size, version), at.text(), open});
        return goes_on;
      });
    }
  }

  // It has no version to report: the archive is as it was listed, or this throws.
  [[nodiscard]] OpenedFile open(const std::string& location) const override {
    const MemberLocation at = MemberLocation::parse(location);
    const std::string name = id_of_path(at.path());
    return {.name = name, .file = open_member(archives_.open(at.archive, at.digest), at.member, name)};
  }

  [[nodiscard]] std::string address_of(const std::string& location) const override {
    const MemberLocation at = MemberLocation::parse(location);
    return fmt::format("{}://{}::{}", at.is_in_zip ? "zip" : "tar", id_of_path(at.member.path),
                       address_of_location(archives_.location_of(at.archive)));
  }

  [[nodiscard]] bool is_remote() const override { return ommat::is_remote(archives_.root); }

 private:
  FileSet archives_;
};

}  // namespace

FileSet FileSet::one(const std::string& location, SharedSource file) {
  return {full_location(location), {""}, [file = std::move(file)](const std::string&) { return file; }};
}

FileSet FileSet::in_folder(const std::string& location, SharedStore store, std::vector<std::string> paths) {
  // Opening a remote file costs a request, and neighbouring items lie in the same one.
  struct LastOpened {
    std::mutex mutex;
    std::string path;
    SharedSource file;
  };
  const auto find = [store = std::move(store), last = std::make_shared<LastOpened>()](const std::string& path) {
    if (store->local_folder()) return store->find(path);
    const std::scoped_lock lock(last->mutex);
    if (!last->file || last->path != path) last->file = store->find(path);
    last->path = path;
    return last->file;
  };
  return {full_location(location), std::move(paths), find};
}

std::string FileSet::location_of(const std::string& path) const {
  return path.empty() ? root : fmt::format("{}{}{}", root, root.ends_with('/') ? "" : "/", path);
}

std::string FileSet::version_digest(const ByteSource& file) {
  constexpr std::size_t kDigits = 16;
  return Hasher().add_number(file.size()).add_field(version_of(file)).hex().substr(0, kDigits);
}

SharedSource FileSet::open(const std::string& path, std::optional<std::string_view> digest) const {
  SharedSource file = find(path);
  if (!file) throw failure("{}: is gone since it was listed; put it back, or run the job again", location_of(path));
  if (digest && digest != version_digest(*file)) {
    throw failure("{}: has changed since it was listed; run the job again, which lists it anew", location_of(path));
  }
  return file;
}

SharedTree folder_tree(const std::string& location, SharedStore store) {
  return std::make_shared<FolderTree>(location, std::move(store));
}

SharedTree archive_tree(FileSet archives) { return std::make_shared<ArchiveTree>(std::move(archives)); }

std::optional<MemberAddress> MemberAddress::parse(std::string_view address) {
  constexpr std::size_t kSchemeLength = 6;
  const std::size_t split = address.find("::");
  if ((!address.starts_with("zip://") && !address.starts_with("tar://")) || split == address.npos) return std::nullopt;
  return MemberAddress{plain_member_path(std::string(address.substr(kSchemeLength, split - kSchemeLength))),
                       std::string(address.substr(split + 2))};
}

}  // namespace ommat
