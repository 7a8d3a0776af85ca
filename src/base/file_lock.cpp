#include "base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <system_error>

namespace ommat {
namespace {

std::filesystem::path with_lock_folder_made(const std::filesystem::path& file) {
  std::error_code error;
  if (file.has_parent_path()) std::filesystem::create_directories(file.parent_path(), error);
  if (error == std::errc::no_space_on_device) throw write_error(file.parent_path(), ENOSPC);
  if (error)
    throw bad_input("{}: cannot be made a folder ({}); name another", file.parent_path().string(), error.message());
  return file;
}

}  // namespace

FileLock::FileLock(const std::filesystem::path& file)
    : path_(file), file_(with_lock_folder_made(file), O_RDWR | O_CREAT) {}

bool FileLock::try_take() const {
  if (flock(file_.number(), LOCK_EX | LOCK_NB) == 0) {
    if (claim_.try_take(path_)) return true;
    flock(file_.number(), LOCK_UN);
    return false;
  }
  if (errno == EWOULDBLOCK) return false;
  throw failure("{}: cannot be locked ({}); use a file system with locks", path_.string(),
                std::generic_category().message(errno));
}

}  // namespace ommat
