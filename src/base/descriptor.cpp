#include "base/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace ommat {

Error read_error(const std::filesystem::path& path, int code) {
  switch (code) {
    case ENOENT:
    case ENOTDIR:
      return bad_input("{}: no such file; check the path", path.string());
    case EISDIR:
      return bad_input("{}: is a folder; name a file in it", path.string());
    case EACCES:
    case EPERM:
      return bad_input("{}: no permission to read it", path.string());
    case ELOOP:
    case ENAMETOOLONG:
      return bad_input("{:.200}: {}; check the path", path.string(), std::generic_category().message(code));
    default:
      return failure("{}: cannot read it: {}", path.string(), std::generic_category().message(code));
  }
}

Error write_error(const std::filesystem::path& path, int code) {
  switch (code) {
    case ENOSPC:
    case EDQUOT:
      return failure("{}: the disk is full; free some space and try again", path.string());
    case ENOENT:
    case ENOTDIR:
      return bad_input("{}: its folder does not exist; check the path", path.string());
    case EISDIR:
      return bad_input("{}: is a folder; name a file in it", path.string());
    case EACCES:
    case EPERM:
    case EROFS:
      return bad_input("{}: no permission to write there", path.string());
    default:
      return failure("{}: cannot write it: {}", path.string(), std::generic_category().message(code));
  }
}

Descriptor::Descriptor(const std::filesystem::path& path, int flags, std::filesystem::path shown_as)
    : path_(std::move(shown_as)), number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (number_ >= 0) return;
  if ((flags & O_ACCMODE) == O_RDONLY) throw read_error(path_, errno);
  throw write_error(path_, errno);
}

Descriptor::~Descriptor() { close(number_); }

std::optional<std::uint64_t> Descriptor::size() const {
  struct stat status{};
  if (fstat(number_, &status) != 0) throw read_error(path_, errno);
  if (S_ISDIR(status.st_mode)) throw read_error(path_, EISDIR);
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

std::size_t Descriptor::read(std::span<std::uint8_t> buffer, const std::stop_token& stop) const {
  constexpr int kPollMilliseconds = 50;
  while (true) {
    if (stop.stop_requested()) throw cancelled();
    pollfd wanted{.fd = number_, .events = POLLIN};
    if (poll(&wanted, 1, kPollMilliseconds) <= 0) continue;
    const ssize_t count = ::read(number_, buffer.data(), buffer.size());
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno != EINTR && errno != EAGAIN) throw read_error(path_, errno);
  }
}

std::size_t Descriptor::read_at(std::uint64_t offset, std::span<std::uint8_t> buffer) const {
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    const ssize_t count = pread(number_, &buffer[filled], buffer.size() - filled, static_cast<off_t>(offset + filled));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw read_error(path_, errno);
    if (count > 0) filled += static_cast<std::size_t>(count);
  }
  return filled;
}

void Descriptor::write(ByteView bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(number_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw write_error(path_, errno);
    if (count > 0) bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void Descriptor::sync() const {
  if (fdatasync(number_) != 0 && errno != EINVAL) throw write_error(path_, errno);
}

}  // namespace ommat
