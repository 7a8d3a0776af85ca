#include "storage/archive.h"

#include <archive_entry.h>

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <utility>

#include "base/ascii.h"
#include "base/byte_reading.h"
#include "storage/archive_reader.h"
#include "storage/range_reader.h"

namespace ommat {
namespace {

constexpr std::uint64_t kTarBlockBytes = 512;
constexpr std::uint64_t kMaxTarPaddingBytes = 2 * kMiB;
constexpr std::uint64_t kUnpackedBlockBytes = 256 * kKiB;
constexpr std::size_t kUnpackedBlocksKept = 16;
// A larger member that is not compressed is likely a video, which is read in parts and so has no CRC checked.
constexpr std::uint64_t kMaxCheckedStoredBytes = 64 * kMiB;

class PlainMember final : public ByteSource {
 public:
  PlainMember(SharedSource archive, ByteRange range, std::string name)
      : archive_(std::move(archive)), range_(range), name_(std::move(name)) {
    require_within(range_, archive_->size(), name_);
  }

  [[nodiscard]] std::uint64_t size() const override { return range_.size; }
  [[nodiscard]] bool has_quick_seeks() const override { return archive_->has_quick_seeks(); }

  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override {
    require_within({offset, into.size()}, range_.size, name_);
    archive_->read(range_.offset + offset, into);
  }

 private:
  SharedSource archive_;
  ByteRange range_;
  std::string name_;
};

// Keeps the last few blocks. A read before those starts from the beginning again.
class UnpackedMember final : public ByteSource {
 public:
  UnpackedMember(SharedSource archive, ArchiveMember member, std::string name)
      : archive_(std::move(archive)), member_(std::move(member)), name_(std::move(name)) {}

  [[nodiscard]] std::uint64_t size() const override { return member_.size; }
  [[nodiscard]] bool has_quick_seeks() const override { return false; }

  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override {
    require_within({offset, into.size()}, size(), name_);
    const std::scoped_lock lock(mutex_);
    try {
      while (!into.empty()) {
        const ByteView rest = ByteView(block(offset / kUnpackedBlockBytes)).subspan(offset % kUnpackedBlockBytes);
        const std::size_t count = std::min(rest.size(), into.size());
        std::copy_n(rest.begin(), count, into.begin());
        into = into.subspan(count);
        offset += count;
      }
    } catch (...) {
      reader_.reset();
      throw;
    }
  }

 private:
  const Bytes& block(std::uint64_t number) const {
    if (!reader_ || number + blocks_.size() < next_block_) restart();
    while (next_block_ <= number) unpack_block();
    return blocks_[blocks_.size() - (next_block_ - number)];
  }

  void restart() const {
    blocks_.clear();
    next_block_ = 0;
    reader_ = std::make_unique<ArchiveReader>(archive_, name_, ArchiveFormat::zip, member_.offset,
                                              std::min(size() + 4 * kKiB, kMiB));
    if (reader_->next() == nullptr) throw damaged_archive(name_, "a header is not where it should be");
  }

  void unpack_block() const {
    const std::uint64_t left = size() - next_block_ * kUnpackedBlockBytes;
    Bytes bytes(std::min(left, kUnpackedBlockBytes));
    for (std::span<std::uint8_t> rest = bytes; !rest.empty();) {
      const std::size_t count = reader_->read(rest);
      if (count == 0) throw damaged_archive(name_, "it is shorter than the archive says");
      rest = rest.subspan(count);
    }
    if (std::array<std::uint8_t, 1> more{}; left == bytes.size() && reader_->read(more) > 0) {
      throw damaged_archive(name_, "it is longer than the archive says");
    }
    if (blocks_.size() == kUnpackedBlocksKept) blocks_.pop_front();
    blocks_.push_back(std::move(bytes));
    ++next_block_;
  }

  SharedSource archive_;
  ArchiveMember member_;
  std::string name_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<ArchiveReader> reader_;
  mutable std::deque<Bytes> blocks_;
  mutable std::uint64_t next_block_ = 0;
};

void list_tar(const SharedSource& archive, const std::string& name, const MemberVisitor& visit) {
  ArchiveReader reader(archive, name, ArchiveFormat::tar, 0, kTarBlockBytes);
  std::uint64_t end = 0;
  while (archive_entry* entry = reader.next()) {
    const char* path = archive_entry_pathname(entry);
    if (path == nullptr) throw damaged_archive(name, "a name cannot be read");
    if (archive_entry_sparse_count(entry) > 0) {
      throw bad_input("{}: holds {} as a sparse file; unpack it, and give the folder", name, ascii::printable(path));
    }
    const bool is_file = archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink_is_set(entry) == 0;
    const ArchiveMember member{.path = path,
                               .form = is_file ? ArchiveMember::Form::in_tar : ArchiveMember::Form::link,
                               .offset = reader.position(),
                               .size = static_cast<std::uint64_t>(archive_entry_size(entry))};
    if (member.size > archive->size() - member.offset) throw damaged_archive(name, "it ends inside a file");
    end = round_up(member.offset + member.size, kTarBlockBytes);
    if (archive_entry_filetype(entry) != AE_IFDIR && !visit(member)) return;
  }
  // A tar has no list of its files, so only its end shows whether some are missing.
  if (end + kTarBlockBytes > archive->size()) throw damaged_archive(name, "its end is missing");
  if (end + kMaxTarPaddingBytes < archive->size()) throw damaged_archive(name, "it ends in a long run of zeros");
}

}  // namespace

std::optional<ArchiveFormat> sniff_archive(const ByteSource& file) {
  constexpr std::size_t kTarMagicAt = 257;
  const Bytes head = head_of(file, kTarBlockBytes);
  const std::string_view text = as_text(head);
  if (text.size() == kTarBlockBytes && text.substr(kTarMagicAt).starts_with("ustar")) return ArchiveFormat::tar;
  if (text.starts_with("PK\3\4") || text.starts_with("PK\5\6")) return ArchiveFormat::zip;
  return std::nullopt;
}

void list_archive(const SharedSource& archive, const std::string& name, const MemberVisitor& visit) {
  const std::optional<ArchiveFormat> format = sniff_archive(*archive);
  if (format == ArchiveFormat::zip) return list_zip(*archive, name, visit);
  if (format == ArchiveFormat::tar) return list_tar(archive, name, visit);
  if (as_text(head_of(*archive, 32)).starts_with("version https://git-lfs")) {
    throw bad_input("{}: is a Git LFS pointer, not the archive; run git lfs pull", name);
  }
  throw bad_input("{}: is no zip and no plain tar, which alone can be read where they lie; unpack it first", name);
}

SharedSource open_member(SharedSource archive, const ArchiveMember& member, std::string name) {
  using Form = ArchiveMember::Form;
  if (member.form == Form::link) throw bad_input("{}: is a link; unpack the archive, and give the folder", name);
  if (member.form == Form::in_tar || (member.form == Form::stored_in_zip && member.size > kMaxCheckedStoredBytes)) {
    const std::uint64_t start =
        member.form == Form::in_tar ? member.offset : zip_content_offset(*archive, member, name);
    return std::make_shared<PlainMember>(std::move(archive), ByteRange{start, member.size}, std::move(name));
  }
  if (member.size > kMaxUnpackedBytes) {
    throw bad_input("{}: unpacks to {}, and the limit is {}; unpack the archive, and give the folder", name,
                    format_size(member.size), format_size(kMaxUnpackedBytes));
  }
  return std::make_shared<UnpackedMember>(std::move(archive), member, std::move(name));
}

SharedSource with_read_ahead(SharedSource file, std::uint64_t block_bytes) {
  const ByteRange whole{0, file->size()};
  return std::make_shared<RangeReader>(std::move(file), std::vector{whole}, std::span<const SharedSource>(),
                                       block_bytes);
}

}  // namespace ommat
