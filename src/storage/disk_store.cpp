#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "base/descriptor.h"
#include "base/file.h"
#include "storage/file_sorter.h"
#include "storage/stored_file.h"

namespace ommat {
namespace {

namespace fs = std::filesystem;

using DiskStatus = struct stat;

std::string disk_version(const DiskStatus& status) {
  return fmt::format("{}-{}.{:09}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

// Nothing if it is absent, or a link that leads nowhere.
std::optional<DiskStatus> disk_status(const fs::path& path) {
  DiskStatus status{};
  if (stat(path.c_str(), &status) == 0) return status;
  if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP) return std::nullopt;
  throw read_error(path, errno);
}

// What a system keeps for itself at the top of a drive. Any other folder that cannot be read is an error.
bool is_closed_system_folder(const fs::path& folder) {
  const std::string name = folder.filename().string();
  return (name == "lost+found" || name.starts_with('.')) && faccessat(AT_FDCWD, folder.c_str(), R_OK, AT_EACCESS) != 0;
}

// It is opened anew for each read, which costs a few microseconds and keeps no descriptor.
class DiskFile final : public StoredFile {
 public:
  DiskFile(fs::path path, std::string name, const DiskStatus& status, std::shared_ptr<TrafficCounters> counters)
      : StoredFile(std::move(name), static_cast<std::uint64_t>(status.st_size), disk_version(status)),
        path_(std::move(path)),
        counters_(std::move(counters)) {}

  [[nodiscard]] bool is_local() const override { return true; }

 private:
  void fill(std::uint64_t offset, std::span<std::uint8_t> into, const std::stop_token& /*stop*/) const override {
    const Descriptor file(path_, O_RDONLY | O_NONBLOCK);
    const std::size_t count = file.read_at(offset, into);
    DiskStatus status{};
    if (fstat(file.number(), &status) != 0) throw read_error(path_, errno);
    if (count != into.size() || disk_version(status) != version()) throw changed();
    ++counters_->requests;
    counters_->bytes += count;
  }

  fs::path path_;
  std::shared_ptr<TrafficCounters> counters_;
};

class DiskStore final : public Store {
 public:
  DiskStore(const fs::path& folder, std::stop_token stop)
      : name_(folder.string()), root_(fs::absolute(folder)), stop_(std::move(stop)) {}

  [[nodiscard]] SharedSource find(std::string_view path) const override {
    const std::string inner = inner_path(*this, path);
    fs::path file = full_path(inner);
    const std::optional<DiskStatus> status = disk_status(file);
    if (!status || S_ISDIR(status->st_mode)) return nullptr;
    if (!S_ISREG(status->st_mode)) {
      throw bad_input("{}: is a pipe or a device; save its content to a file, and name that", name_of(inner));
    }
    if (faccessat(AT_FDCWD, file.c_str(), R_OK, AT_EACCESS) != 0) throw read_error(name_of(inner), errno);
    return std::make_shared<DiskFile>(std::move(file), name_of(inner), *status, counters_);
  }

  void list(std::string_view folder, const Visitor& visit) const override {
    Ancestors ancestors;
    walk(inner_path(*this, folder), ancestors, visit);
  }

  void write(std::string_view path, ByteView content) const override { write_shared_file(prepared(path), content); }

  void write_from(std::string_view path, const fs::path& local_file) const override {
    copy_to_shared_file(local_file, prepared(path), stop_);
  }

  void remove(std::string_view path) const override {
    const fs::path file = full_path(inner_path(*this, path));
    if (unlink(file.c_str()) != 0 && errno != ENOENT && errno != ENOTDIR) throw write_error(file, errno);
  }

  [[nodiscard]] std::string name() const override { return name_; }

  [[nodiscard]] std::string pinned_location() const override {
    std::error_code error;
    std::string path = fs::weakly_canonical(root_, error).string();
    if (error) path = root_.string();
    if (path.size() > 1 && path.ends_with('/')) path.pop_back();
    return path;
  }

  [[nodiscard]] std::optional<fs::path> local_folder() const override { return root_; }
  [[nodiscard]] Traffic traffic() const override { return counters_->traffic(); }

 private:
  using Ancestors = std::vector<std::pair<dev_t, ino_t>>;

  [[nodiscard]] fs::path full_path(const std::string& inner) const { return inner.empty() ? root_ : root_ / inner; }

  [[nodiscard]] fs::path prepared(std::string_view path) const {
    return with_folders_made(full_path(inner_path(*this, path)));
  }

  // A folder's name gets a closing slash, which sorts it where its files belong.
  void add_names(const fs::path& folder, FileSorter& names) const {
    const auto close_folder = [](DIR* opened) { closedir(opened); };
    const std::unique_ptr<DIR, decltype(close_folder)> entries(opendir(folder.c_str()), close_folder);
    if (!entries) throw read_error(folder, errno);
    while (true) {
      if (stop_.stop_requested()) throw cancelled();
      errno = 0;
      const dirent* entry = readdir(entries.get());
      if (entry == nullptr && errno != 0) throw read_error(folder, errno);
      if (entry == nullptr) return;
      std::string name = entry->d_name;
      if (name == "." || name == ".." || is_temporary_name(name)) continue;
      std::error_code ignored;
      const bool unsure = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
      if (unsure ? fs::is_directory(folder / name, ignored) : entry->d_type == DT_DIR) {
        if (is_closed_system_folder(folder / name)) continue;
        name += '/';
      }
      names.add({.path = std::move(name)});
    }
  }

  bool walk(const std::string& folder, Ancestors& ancestors, const Visitor& visit) const {
    const std::optional<DiskStatus> own = disk_status(full_path(folder));
    if (!own || !S_ISDIR(own->st_mode)) return true;
    const std::pair identity(own->st_dev, own->st_ino);
    if (std::ranges::find(ancestors, identity) != ancestors.end()) return true;  // A link back up.

    FileSorter names;
    add_names(full_path(folder), names);
    ancestors.push_back(identity);
    const bool go_on = names.drain([&](const FileInfo& entry) {
      if (stop_.stop_requested()) throw cancelled();
      const std::string path = join_path(folder, entry.path);
      if (path.ends_with('/')) return walk(path, ancestors, visit);
      const std::optional<DiskStatus> status = disk_status(full_path(path));
      // A broken link is listed, so that whoever wants it learns that it cannot be opened.
      std::error_code ignored;
      if (!status) return !fs::is_symlink(full_path(path), ignored) || visit({.path = path});
      if (!S_ISREG(status->st_mode)) return true;
      return visit({path, static_cast<std::uint64_t>(status->st_size), disk_version(*status)});
    });
    ancestors.pop_back();
    return go_on;
  }

  std::string name_;
  fs::path root_;
  std::stop_token stop_;
  std::shared_ptr<TrafficCounters> counters_ = std::make_shared<TrafficCounters>();
};

}  // namespace

SharedStore open_disk_store(const fs::path& folder, const StoreOptions& options) {
  if (folder.empty()) throw bad_input("file:// names no path; write file:///FOLDER");
  return std::make_shared<DiskStore>(folder, options.stop);
}

}  // namespace ommat
