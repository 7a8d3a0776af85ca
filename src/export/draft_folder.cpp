#include "export/draft_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/file.h"
#include "export/options.h"

namespace ommat {
namespace {

namespace fs = std::filesystem;

Error folder_in_use(const fs::path& folder) {
  return bad_input("{}: is there already, and an export replaces nothing; remove it, or give another {}",
                   folder.string(), option::kTo);
}

struct stat status_of(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw write_error(path, errno);
  return status;
}

// A rename cannot replace a mount point, and would leave the caller in a working folder that no longer exists.
void require_replaceable(const fs::path& folder) {
  std::error_code error;
  if (!fs::exists(fs::symlink_status(folder, error))) return;
  if (!fs::is_directory(folder, error) || !fs::is_empty(folder, error)) throw folder_in_use(folder);
  if (status_of(folder).st_dev != status_of(folder.parent_path()).st_dev || fs::equivalent(folder, ".", error)) {
    throw bad_input("{}: is a mount point or the working folder, so it cannot be replaced whole; give {}",
                    folder.string(), option::kTo.with((folder / "dataset").string()));
  }
}

}  // namespace

DraftFolder::DraftFolder(const fs::path& folder) : folder_(real_path_of(folder)) {
  require_replaceable(folder_);
  draft_ = folder_.parent_path() / temporary_name_for(folder_);
  with_folders_made(folder_);
  if (mkdir(draft_.c_str(), 0777) != 0 && errno != EEXIST) throw write_error(folder_, errno);

  auto lock = std::make_unique<Descriptor>(draft_, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  const bool is_taken = flock(lock->number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (is_taken || !claim_.try_take(draft_)) {
    throw bad_input("{}: another export is writing it; wait for that one, or give another {}", folder_.string(),
                    option::kTo);
  }
  require_replaceable(folder_);  // the lock's last holder may have published it meanwhile
  for (const fs::directory_entry& left : fs::directory_iterator(draft_)) fs::remove_all(left);
  lock_ = std::move(lock);
}

DraftFolder::~DraftFolder() {
  std::error_code ignored;
  if (lock_) fs::remove_all(draft_, ignored);
}

void DraftFolder::publish() {
  // One call for all files, since there may be millions.
  if (syncfs(lock_->number()) != 0) throw write_error(folder_, errno);
  if (std::rename(draft_.c_str(), folder_.c_str()) != 0) {
    throw errno == ENOTEMPTY || errno == EEXIST ? folder_in_use(folder_) : write_error(folder_, errno);
  }
  lock_.reset();
}

fs::path real_path_of(const fs::path& folder) {
  std::error_code error;
  const fs::path full = fs::weakly_canonical(fs::absolute(folder), error);
  if (error) throw bad_input("{}: {}; give another {}", folder.string(), error.message(), option::kTo);
  return full.has_filename() ? full : full.parent_path();
}

}  // namespace ommat
