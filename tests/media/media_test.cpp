#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "base/random.h"
#include "media/picture/picture.h"
#include "media/picture/png_writer.h"
#include "support/errors.h"

namespace ommat {
namespace {

using testing::fails_with;

Image noise(Size size, std::uint64_t seed) {
  Image image(size);
  Random random(seed);
  for (std::uint8_t& sample : image.pixels) sample = static_cast<std::uint8_t>(random.next());
  return image;
}

TEST(PngWriter, KeepsPixelsThatDoNotCompress) {
  for (const Size size : {Size{1, 1}, Size{1, 700}, Size{700, 1}, Size{301, 203}}) {
    const Image image = noise(size, 1);
    const Image read = decode_picture(encode_png(image), "noise");
    EXPECT_EQ(read.size, size);
    EXPECT_EQ(read.pixels, image.pixels);
  }
}

TEST(PngWriter, RefusesAnEmptyImage) {
  EXPECT_THAT([] { return encode_png(Image()); }, fails_with("0x0"));
}

TEST(Picture, ThreadsKeepTheirOwnPixelsAndErrors) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int seed = 0; seed < 4; ++seed) {
    threads.emplace_back([seed] {
      const Image image = noise({40 + seed, 30}, seed);
      const Bytes good = encode_png(image);
      Bytes bad = good;
      bad[bad.size() / 2] ^= 1;
      const std::string name = "picture " + std::to_string(seed);
      for (int round = 0; round < 50; ++round) {
        EXPECT_EQ(decode_picture(good, name).pixels, image.pixels);
        EXPECT_THAT([&] { return decode_picture(bad, name); }, fails_with(name, "damaged"));
      }
    });
  }
}

}  // namespace
}  // namespace ommat
