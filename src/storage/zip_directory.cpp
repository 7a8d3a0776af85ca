// libarchive holds a zip's whole directory in memory, reads every member's header to list it, and cannot go back to a
// member. So the directory is walked here, and libarchive unpacks one member at a time.
#include <algorithm>
#include <array>

#include "storage/archive_reader.h"

namespace ommat {
namespace {

constexpr std::uint64_t kZipEndBytes = 22;
constexpr std::uint64_t kZip64LocatorBytes = 20;
constexpr std::uint64_t kZip64EndBytes = 56;
constexpr std::uint64_t kZipEntryBytes = 46;
constexpr std::uint64_t kZipHeaderBytes = 30;
constexpr std::uint64_t kZipMaxCommentBytes = 0xFFFF;
constexpr std::uint64_t kZipSeeExtra = 0xFFFFFFFF;

// Little-endian.
std::uint64_t zip_number(ByteView bytes, std::size_t at, std::size_t width) {
  std::uint64_t value = 0;
  for (std::size_t i = width; i-- > 0;) value = value << 8 | bytes[at + i];
  return value;
}

Bytes zip_record(const ByteSource& archive, ByteRange range, std::string_view signature, const std::string& name) {
  require_within(range, archive.size(), name);
  Bytes record = archive.read(range);
  if (!as_text(record).starts_with(signature)) throw damaged_archive(name, "a header is not where it should be");
  return record;
}

ByteRange find_zip_directory(const ByteSource& archive, const std::string& name) {
  const std::uint64_t tail_bytes = std::min(archive.size(), kZip64LocatorBytes + kZipEndBytes + kZipMaxCommentBytes);
  const Bytes tail = archive.read({archive.size() - tail_bytes, tail_bytes});
  const std::size_t end =
      tail.size() < kZipEndBytes ? std::string_view::npos : as_text(tail).rfind("PK\5\6", tail.size() - kZipEndBytes);
  if (end == std::string_view::npos) throw damaged_archive(name, "its list of files is missing");
  if (const std::uint64_t disk = zip_number(tail, end + 4, 2); disk != 0 && disk != 0xFFFF) {
    throw bad_input("{}: is one part of a split archive; join the parts with 'zip -s 0', or unpack them", name);
  }
  if (end < kZip64LocatorBytes || !as_text(tail).substr(end - kZip64LocatorBytes).starts_with("PK\6\7")) {
    return {zip_number(tail, end + 16, 4), zip_number(tail, end + 12, 4)};
  }
  const Bytes record = zip_record(archive, {zip_number(tail, end - 12, 8), kZip64EndBytes}, "PK\6\6", name);
  return {zip_number(record, 48, 8), zip_number(record, 40, 8)};
}

// Sizes and offsets from 4 GiB on, and the name in UTF-8 where the main one is in a code page.
void apply_zip_extras(ByteView extras, std::uint64_t packed_size, ArchiveMember& member) {
  constexpr std::uint64_t kZip64 = 0x0001;
  constexpr std::uint64_t kUnicodePath = 0x7075;
  while (extras.size() >= 4) {
    const std::uint64_t tag = zip_number(extras, 0, 2);
    ByteView field = extras.subspan(4, std::min<std::size_t>(zip_number(extras, 2, 2), extras.size() - 4));
    extras = extras.subspan(4 + field.size());
    if (tag == kUnicodePath && field.size() > 5) member.path = as_text(field.subspan(5));
    if (tag != kZip64) continue;
    for (std::uint64_t* value : std::array{&member.size, &packed_size, &member.offset}) {
      if (*value != kZipSeeExtra || field.size() < 8) continue;
      *value = zip_number(field, 0, 8);
      field = field.subspan(8);
    }
  }
}

ArchiveMember::Form zip_form_of(ByteView entry) {
  constexpr std::uint8_t kMadeOnUnix = 3;
  constexpr std::uint64_t kSymbolicLink = 0xA;
  if (entry[5] == kMadeOnUnix && zip_number(entry, 40, 2) >> 12 == kSymbolicLink) return ArchiveMember::Form::link;
  return zip_number(entry, 10, 2) == 0 ? ArchiveMember::Form::stored_in_zip : ArchiveMember::Form::compressed_in_zip;
}

}  // namespace

void list_zip(const ByteSource& archive, const std::string& name, const MemberVisitor& visit) {
  const ByteRange directory = find_zip_directory(archive, name);
  for (std::uint64_t done = 0; done < directory.size;) {
    const std::uint64_t at = directory.offset + done;
    const Bytes entry = zip_record(archive, {at, kZipEntryBytes}, "PK\1\2", name);
    const std::uint64_t name_bytes = zip_number(entry, 28, 2);
    const Bytes rest = zip_record(archive, {at + kZipEntryBytes, name_bytes + zip_number(entry, 30, 2)}, "", name);
    done += kZipEntryBytes + rest.size() + zip_number(entry, 32, 2);
    if ((entry[8] & 1) != 0) throw bad_input("{}: is locked with a password; unpack it, and give the folder", name);

    ArchiveMember member{.path = std::string(as_text(rest).substr(0, name_bytes)),
                         .form = zip_form_of(entry),
                         .offset = zip_number(entry, 42, 4),
                         .size = zip_number(entry, 24, 4),
                         .crc = static_cast<std::uint32_t>(zip_number(entry, 16, 4))};
    apply_zip_extras(ByteView(rest).subspan(name_bytes), zip_number(entry, 20, 4), member);
    if (member.path.find('\0') != std::string::npos) throw damaged_archive(name, "a name holds a zero byte");
    if (!member.path.ends_with('/') && !member.path.ends_with('\\') && !visit(member)) return;
  }
}

std::uint64_t zip_content_offset(const ByteSource& archive, const ArchiveMember& member, const std::string& name) {
  const Bytes header = zip_record(archive, {member.offset, kZipHeaderBytes}, "PK\3\4", name);
  return member.offset + kZipHeaderBytes + zip_number(header, 26, 2) + zip_number(header, 28, 2);
}

}  // namespace ommat
