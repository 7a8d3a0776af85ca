#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/image.h"

struct AVCodecParameters;
struct AVPacket;

namespace ommat {

// What a keyframe's own header says.
struct FrameFormat {
  Size size;
  double pixel_aspect = 0;  // 0 if it does not say
  int bits_per_pixel = 0;   // as it is held in memory
};

// Reads the formats of keyframes. It allocates and decodes no pixels.
class FormatProbe {
 public:
  explicit FormatProbe(const AVCodecParameters& parameters);
  ~FormatProbe();

  // Nothing for a header that is damaged or over the limits, which decoding will report.
  [[nodiscard]] std::optional<FrameFormat> read(const AVPacket& keyframe);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// What a coded picture's own header says.
struct CodedPicture {
  std::int64_t rank = 0;  // pictures are shown in this order
  bool is_key = false;
  bool is_bidirectional = false;
  bool is_second_field = false;
  bool is_empty = false;  // it only keeps the picture before it on screen
};

// Reads the headers of a stream's pictures in the order of decoding, for what a container may leave out.
class PictureParser {
 public:
  explicit PictureParser(const AVCodecParameters& parameters);
  ~PictureParser();

  // Whether the codec has B-frames, and FFmpeg a parser that tells their order.
  [[nodiscard]] static bool knows_order(const AVCodecParameters& parameters);

  // `is_key` is what the container says.
  [[nodiscard]] CodedPicture read(const AVPacket& packet, bool is_key);

  // The rate that the stream's headers have stated so far, or 0.
  [[nodiscard]] double fps() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// FFmpeg distrusts the size that an MP4 gives for MPEG-4 part 2, and leaves it to the codec's own header.
void read_size_from_extradata(AVCodecParameters& parameters);

// Some streams state their parameter sets only in their first keyframe. Copies those to parameters that have none, so
// that decoding can start at any keyframe.
void adopt_parameter_sets(const AVPacket& keyframe, AVCodecParameters& parameters);

}  // namespace ommat
