#pragma once

#include <cstdint>
#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace ommat {

// Reads to the end, so pipes and /dev/stdin work too; `stop` ends a wait for one.
Bytes read_file(const std::filesystem::path& path, std::uint64_t max_bytes, const std::stop_token& stop = {});

// Readers see the old content or the new, never a part. The folder must exist, and the file must have one writer at a
// time. If that is killed, the next takes over the draft that it left.
void write_file(const std::filesystem::path& path, ByteView content);

// The same for a file that several processes or machines may write at once, so that each needs a draft of its own.
void write_shared_file(const std::filesystem::path& path, ByteView content);
void copy_to_shared_file(const std::filesystem::path& from, const std::filesystem::path& to,
                         const std::stop_token& stop = {});

// Makes the folders that lead to a file, and returns that file.
std::filesystem::path with_folders_made(std::filesystem::path file);

// The names of drafts: always the same for one path, or new each time.
std::string temporary_name_for(const std::filesystem::path& path);
std::string random_temporary_name();
bool is_temporary_name(std::string_view name);

// A whole file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&& other) noexcept;
  ~MappedFile();

  [[nodiscard]] ByteView bytes() const { return bytes_; }

  // Drops the pages that overlap `part` from resident memory. They come back on access.
  void release(ByteView part) const;

 private:
  ByteView bytes_;
};

}  // namespace ommat
