#include <array>

#include "fuzzer.h"
#include "media/picture/picture.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ommat;
  constexpr std::uint64_t kMostBytesWorthDecoding = 32 << 20;
  const ByteView file(data, size);
  PictureInfo measured{};
  if (!fuzz::succeeds([&] { measured = measure_picture(file, "picture"); })) return 0;
  fuzz::require(measured.size.width > 0 && measured.size.height > 0 && measured.frames > 0, "a picture has pixels");

  fuzz::succeeds([&] {
    const PictureInfo stored = probe_picture(file, "picture", Look::stored);
    fuzz::require(stored.size == measured.size && stored.frames == measured.frames, "the limits change no figure");
    const PictureInfo info = probe_picture(file, "picture");
    // The HEVC and AV1 decoders are slow to start, and none of their code is ours.
    const bool is_slow = info.format == PictureFormat::avif || info.format == PictureFormat::heic;
    if (is_slow || info.working_bytes > kMostBytesWorthDecoding || info.size.width * info.size.height > 1 << 16) return;
    fuzz::require(decode_picture(file, "picture").size == info.size, "a picture has the size that its header gives");
    fuzz::require(!info.is_deep_grey || !needs_no_conversion(file, "picture"), "a deep picture is converted");
    if (info.is_deep_grey) decode_grey_samples(file, "picture");
    if (info.shown_frames() == 1) return;
    decode_picture_frames(file, "picture", std::array{std::int64_t{info.frames - 1}}, [](const Image&) {});
  });
  return 0;
}
