#pragma once

#include <cstdint>
#include <filesystem>
#include <stop_token>

#include "base/bytes.h"

namespace ommat {

// Reads to the end, so pipes and /dev/stdin work too; `stop` ends a wait for one.
Bytes read_file(const std::filesystem::path& path, std::uint64_t max_bytes, const std::stop_token& stop = {});

// Readers see the old content or the new, never a part. The folder must exist.
void write_file(const std::filesystem::path& path, ByteView content);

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
