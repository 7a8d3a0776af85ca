#pragma once

#include <cstdint>
#include <filesystem>
#include <stop_token>
#include <string_view>

#include "base/bytes.h"

namespace ommat {

// Reads to the end, so pipes and /dev/stdin work too; `stop` ends a wait for one.
Bytes read_file(const std::filesystem::path& path, std::uint64_t max_bytes, const std::stop_token& stop = {});

// Readers see the old content or the new, never a part. The folder must exist.
void write_file(const std::filesystem::path& path, ByteView content);

// The same for a file of any size.
void copy_file_whole(const std::filesystem::path& from, const std::filesystem::path& to,
                     const std::stop_token& stop = {});

// Whether it is the name that a file has while one of those two writes it.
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
