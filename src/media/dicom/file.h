#pragma once

#include <cstdint>
#include <memory>

#include "base/units.h"
#include "media/picture/codecs.h"

class DcmFileFormat;
class DcmItem;

namespace ommat {

inline constexpr int kMaxDicomFrames = 10'000;
inline constexpr std::uint64_t kMaxDicomElements = 1'000'000;
inline constexpr std::uint64_t kMaxDeflatedHeaderBytes = 32 * kMiB;
inline constexpr std::uint64_t kMaxDeflatedPixelBytes = 512 * kMiB;

enum class DicomColour { grey, inverted_grey, palette, rgb, ybr, ybr_422 };
enum class DicomCoding { plain, deflated, rle, jpeg, jpeg_ls, jpeg_2000 };

struct DicomHeader {
  Size size;
  int frames = 1;
  DicomCoding coding = DicomCoding::plain;
  DicomColour colour = DicomColour::grey;
  std::size_t channels = 1;
  std::size_t bits_allocated = 8;
  std::size_t bits_stored = 8;
  bool is_signed = false;
  bool is_planar = false;
  bool is_big_endian = false;

  [[nodiscard]] bool is_grey() const { return colour <= DicomColour::inverted_grey; }
  // Whether each frame is compressed by itself, and stored in fragments.
  [[nodiscard]] bool is_encapsulated() const { return coding > DicomCoding::deflated; }
  [[nodiscard]] std::size_t pixels() const { return pixels_in(size); }
  // Of all frames, without compression.
  [[nodiscard]] std::uint64_t pixel_bytes() const {
    return divide_up(pixels() * channels * bits_allocated * static_cast<std::size_t>(frames), 8);
  }
};

// DCMTK on bytes in memory, within limits. Large values stay where they are until they are asked for. DCMTK's messages
// can quote tags, so they reach neither a log nor an error.
class DicomFile {
 public:
  enum class Extent { header, whole };

  DicomFile(const PictureFile& file, Extent extent);
  ~DicomFile();
  DicomFile(const DicomFile&) = delete;
  DicomFile& operator=(const DicomFile&) = delete;

  [[nodiscard]] const PictureFile& file() const { return file_; }
  [[nodiscard]] const DicomHeader& header() const { return header_; }
  [[nodiscard]] DcmItem& tags() const;
  // An upper bound on what the parsed tags take.
  [[nodiscard]] std::uint64_t tag_bytes() const { return tag_bytes_; }

 private:
  void parse(Extent extent, std::uint64_t inflated_limit);
  void read_header();

  const PictureFile& file_;
  std::unique_ptr<DcmFileFormat> parsed_;
  DicomHeader header_;
  std::uint64_t tag_bytes_ = 0;
};

}  // namespace ommat
