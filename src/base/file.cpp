#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <functional>
#include <utility>

#include "base/draft_file.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/units.h"

namespace ommat {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFirstPipeRead = 64 * kKiB;

void replace_file(const fs::path& path, const std::string& draft_name,
                  const std::function<void(const Descriptor&)>& fill) {
  std::error_code ignored;
  if (fs::is_other(path, ignored)) {  // A rename would replace the pipe or device itself.
    fill(Descriptor(path, O_WRONLY));
    return;
  }

  const DraftFile file(path, draft_name);
  fill(file.draft());
  file.publish();
}

}  // namespace

DraftFile::DraftFile(const fs::path& file, const std::string& draft_name)
    : file_(file),
      draft_path_(file.parent_path() / draft_name),
      draft_(draft_path_, O_WRONLY | O_CREAT | O_TRUNC, /*shown_as=*/file) {}

DraftFile::~DraftFile() {
  std::error_code ignored;
  fs::remove(draft_path_, ignored);
}

void DraftFile::publish() const {
  draft_.sync();
  if (std::rename(draft_path_.c_str(), file_.c_str()) != 0) throw write_error(file_, errno);
}

Bytes read_file(const fs::path& path, std::uint64_t max_bytes, const std::stop_token& stop) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  const std::optional<std::uint64_t> size = file.size();
  if (size > max_bytes) {
    throw bad_input("{}: is too large: {}, and the limit is {}", path.string(), format_size(*size),
                    format_size(max_bytes));
  }

  // The spare byte lets the read that finds the end do so without growing the buffer.
  Bytes content(size.value_or(kFirstPipeRead) + 1);
  std::size_t filled = 0;
  while (const std::size_t count = file.read(std::span(content).subspan(filled), stop)) {
    filled += count;
    if (filled > max_bytes) throw bad_input("{}: is too large: the limit is {}", path.string(), format_size(max_bytes));
    if (filled == content.size()) content.resize(std::min<std::uint64_t>(2 * filled, max_bytes) + 1);
  }
  content.resize(filled);
  return content;
}

void write_file(const fs::path& path, ByteView content) {
  replace_file(path, temporary_name_for(path), [&](const Descriptor& file) { file.write(content); });
}

void write_shared_file(const fs::path& path, ByteView content) {
  replace_file(path, random_temporary_name(), [&](const Descriptor& file) { file.write(content); });
}

void copy_to_shared_file(const fs::path& from, const fs::path& to, const std::stop_token& stop) {
  const Descriptor original(from, O_RDONLY | O_NONBLOCK);
  replace_file(to, random_temporary_name(), [&](const Descriptor& file) {
    Bytes block(kMiB);
    while (const std::size_t count = original.read(block, stop)) file.write(ByteView(block).first(count));
  });
}

fs::path with_folders_made(fs::path file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (error) throw write_error(file, error.value());
  return file;
}

// A hash, since the name itself may be as long as a name can be.
std::string temporary_name_for(const fs::path& path) {
  return fmt::format(".ommat-{:.16}.tmp", Hasher().add_field(path.filename().string()).hex());
}

std::string random_temporary_name() { return fmt::format(".ommat-{}.tmp", random_hex(16)); }

bool is_temporary_name(std::string_view name) { return name.starts_with(".ommat-") && name.ends_with(".tmp"); }

MappedFile::MappedFile(const fs::path& path) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  const std::optional<std::uint64_t> size = file.size();
  if (!size) throw bad_input("{}: is a pipe or a device; name a regular file", path.string());
  if (*size == 0) return;
  const void* start = mmap(nullptr, *size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (start == MAP_FAILED) throw read_error(path, errno);
  bytes_ = {static_cast<const std::uint8_t*>(start), *size};
}

MappedFile::MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  return *this;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::uint8_t*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(ByteView part) const {
  // On memory that is not this mapping the same advice would erase data, so only the overlap counts.
  const auto base = reinterpret_cast<std::uintptr_t>(bytes_.data());
  const auto start = reinterpret_cast<std::uintptr_t>(part.data());
  const std::uintptr_t first = std::max(start, base);
  const std::uintptr_t last = std::min(start + part.size(), base + bytes_.size());
  if (first >= last) return;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t offset = (first - base) / page * page;
  madvise(const_cast<std::uint8_t*>(bytes_.data()) + offset, last - base - offset, MADV_DONTNEED);
}

}  // namespace ommat
