#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "storage/archive.h"

struct archive;
struct archive_entry;

namespace ommat {

// libarchive, reading forwards from one of an archive's headers. What the file throws passes through as it is.
class ArchiveReader {
 public:
  ArchiveReader(SharedSource file, std::string name, ArchiveFormat format, std::uint64_t offset,
                std::uint64_t block_bytes);

  // Null at the end.
  archive_entry* next();
  // Of the entry's content; 0 at its end.
  std::size_t read(std::span<std::uint8_t> into);
  // Just after next(), where the entry's content starts.
  [[nodiscard]] std::uint64_t position() const;

 private:
  std::int64_t read_block(const void** block) noexcept;
  [[noreturn]] void fail() const;

  SharedSource file_;
  std::string name_;
  std::uint64_t start_;
  std::uint64_t offset_;
  std::uint64_t block_bytes_;
  Bytes block_;
  std::exception_ptr thrown_;
  std::unique_ptr<archive, int (*)(archive*)> handle_;
};

Error damaged_archive(std::string_view name, std::string_view reason);
void require_within(ByteRange part, std::uint64_t size, std::string_view name);

void list_zip(const ByteSource& archive, const std::string& name, const MemberVisitor& visit);
std::uint64_t zip_content_offset(const ByteSource& archive, const ArchiveMember& member, const std::string& name);

}  // namespace ommat
