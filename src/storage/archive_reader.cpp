#include "storage/archive_reader.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <clocale>
#include <new>
#include <utility>

#include "base/ascii.h"

namespace ommat {

Error damaged_archive(std::string_view name, std::string_view reason) {
  return bad_input("{}: is damaged or cut short ({}); get a new copy", name, ascii::printable(ascii::trim(reason)));
}

void require_within(ByteRange part, std::uint64_t size, std::string_view name) {
  if (!part.lies_within(size)) throw damaged_archive(name, "it points outside itself");
}

ArchiveReader::ArchiveReader(SharedSource file, std::string name, ArchiveFormat format, std::uint64_t offset,
                             std::uint64_t block_bytes)
    : file_(std::move(file)),
      name_(std::move(name)),
      start_(std::min(offset, file_->size())),
      offset_(start_),
      block_bytes_(block_bytes),
      handle_(archive_read_new(), archive_read_free) {
  if (!handle_) throw std::bad_alloc();
  if (format == ArchiveFormat::zip) {
    archive_read_support_format_zip_streamable(handle_.get());
  } else {
    archive_read_support_format_tar(handle_.get());
    archive_read_set_format_option(handle_.get(), "tar", "read_concatenated_archives", "1");
  }
  const auto read = [](archive*, void* self, const void** block) -> la_ssize_t {
    return static_cast<ArchiveReader*>(self)->read_block(block);
  };
  const auto skip = [](archive*, void* self, la_int64_t count) -> la_int64_t {
    ArchiveReader& reader = *static_cast<ArchiveReader*>(self);
    const std::uint64_t skipped = std::min(static_cast<std::uint64_t>(count), reader.file_->size() - reader.offset_);
    reader.offset_ += skipped;
    return static_cast<la_int64_t>(skipped);
  };
  if (archive_read_open2(handle_.get(), this, nullptr, read, skip, nullptr) != ARCHIVE_OK) fail();
}

std::int64_t ArchiveReader::read_block(const void** block) noexcept {
  try {
    block_ = file_->read_up_to(offset_, block_bytes_);
  } catch (...) {
    thrown_ = std::current_exception();
    return ARCHIVE_FATAL;
  }
  offset_ += block_.size();
  *block = block_.data();
  return std::ssize(block_);
}

archive_entry* ArchiveReader::next() {
  // In the C locale a name keeps its bytes, with a warning. In another, such as Python's, it would be normalised.
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  const locale_t own = uselocale(plain);
  archive_entry* entry = nullptr;
  const int code = archive_read_next_header(handle_.get(), &entry);
  uselocale(own);
  if (thrown_ || (code != ARCHIVE_OK && code != ARCHIVE_WARN && code != ARCHIVE_EOF)) fail();
  return code == ARCHIVE_EOF ? nullptr : entry;
}

std::size_t ArchiveReader::read(std::span<std::uint8_t> into) {
  const la_ssize_t count = archive_read_data(handle_.get(), into.data(), into.size());
  if (count < 0 || thrown_) fail();
  return static_cast<std::size_t>(count);
}

std::uint64_t ArchiveReader::position() const {
  return start_ + static_cast<std::uint64_t>(archive_filter_bytes(handle_.get(), 0));
}

void ArchiveReader::fail() const {
  if (thrown_) std::rethrow_exception(thrown_);
  const char* reason = archive_error_string(handle_.get());
  throw damaged_archive(name_, reason != nullptr ? reason : "it cannot be unpacked");
}

}  // namespace ommat
