// Prints a line for each file: its media type, seconds, rate, channels and the bytes that were read, or the error.
#include <algorithm>
#include <atomic>
#include <cstdio>

#include "base/error.h"
#include "base/file.h"
#include "media/video/audio.h"

namespace {

class CountingFile final : public ommat::ByteSource {
 public:
  explicit CountingFile(const char* path) : file_(path) {}

  [[nodiscard]] std::uint64_t size() const override { return file_.bytes().size(); }

  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override {
    if (offset + into.size() > size()) throw std::out_of_range("a read past the end");
    std::ranges::copy(file_.bytes().subspan(offset, into.size()), into.begin());
    bytes_read += into.size();
  }

  mutable std::atomic<std::uint64_t> bytes_read = 0;

 private:
  ommat::MappedFile file_;
};

}  // namespace

int main(int argc, char** argv) try {
  for (int i = 1; i < argc; ++i) {
    try {
      const auto file = std::make_shared<const CountingFile>(argv[i]);
      const ommat::AudioInfo info = ommat::probe_audio(file, "sound");
      fmt::print("{} {} {} {} {}\n", info.media_type, info.duration_seconds, info.sample_rate, info.channels,
                 file->bytes_read.load());
    } catch (const ommat::Error& error) {
      fmt::print("{}\n", error.what());
    }
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
