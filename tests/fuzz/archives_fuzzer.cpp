#include <algorithm>
#include <memory>

#include "fuzzer.h"
#include "storage/archive.h"

// libarchive loses a few bytes at some damaged pax headers.
extern "C" const char* __lsan_default_suppressions() { return "leak:archive_string_ensure"; }  // NOLINT

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ommat;
  const SharedSource archive = with_read_ahead(source_of(std::make_shared<const Bytes>(data, data + size)), 100);
  const auto read = [&](const ArchiveMember& member) {
    fuzz::succeeds([&] {
      const SharedSource file = open_member(archive, member, "member");
      fuzz::require(file->size() == member.size, "a member has the size that it was listed with");
      const std::uint64_t count = std::min(file->size(), kMiB);
      const Bytes tail = file->read({count / 2, count - count / 2});
      fuzz::require(std::ranges::equal(ByteView(file->read({0, count})).subspan(count / 2), tail),
                    "reading in parts gives the same bytes");
    });
    return true;
  };
  fuzz::succeeds([&] { list_archive(archive, "archive", read); });
  return 0;
}
