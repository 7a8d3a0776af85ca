#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/byte_source.h"
#include "base/units.h"

// Zip and tar archives, read where they lie. Nothing is unpacked to disk.
namespace ommat {

inline constexpr std::uint64_t kMaxUnpackedBytes = 4 * kGiB;  // of one compressed member

enum class ArchiveFormat { zip, tar };

struct ArchiveMember {
  enum class Form { in_tar, stored_in_zip, compressed_in_zip, link };

  std::string path;  // as the archive spells it
  Form form = Form::in_tar;
  std::uint64_t offset = 0;  // of its content in a tar, and of its header in a zip
  std::uint64_t size = 0;    // unpacked
  std::uint32_t crc = 0;     // in a zip
};

// False ends the listing.
using MemberVisitor = std::function<bool(const ArchiveMember&)>;

// By content.
std::optional<ArchiveFormat> sniff_archive(const ByteSource& file);

// Visits all but folders, in the archive's order and in flat memory. `name` is for errors.
void list_archive(const SharedSource& archive, const std::string& name, const MemberVisitor& visit);

// A compressed member is unpacked as far as it is read, and reading its end checks its CRC. It is quick to read only
// forwards.
SharedSource open_member(SharedSource archive, const ArchiveMember& member, std::string name);

// The same file, for many small reads that move forwards.
SharedSource with_read_ahead(SharedSource file, std::uint64_t block_bytes);

}  // namespace ommat
