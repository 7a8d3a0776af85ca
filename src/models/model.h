#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/image.h"
#include "base/request.h"
#include "base/token.h"
#include "kernels/compute.h"
#include "kernels/kv_memory.h"
#include "kernels/matrix.h"
#include "kernels/paged_attention.h"
#include "models/loader.h"

namespace ommat {

// One token of one sequence in a forward pass.
struct BatchRow {
  TokenId token = 0;
  const float* embedding = nullptr;  // a media token brings its own
  Context context;                   // its length gives the token's position
  bool is_cached = false;            // its page is filled already, or by another row of this pass
  bool wants_logits = false;
};

// The language model.
class Decoder {
 public:
  struct Shape {
    std::size_t width = 0;
    std::size_t vocabulary = 0;
    KvShape kv;
  };

  virtual ~Decoder() = default;
  [[nodiscard]] virtual const Shape& shape() const = 0;

  // Fills the rows' pages. Returns the logits of the rows that want them, in order, valid until the next call.
  virtual Matrix forward(Compute& compute, std::span<const BatchRow> rows, const KvMemory& memory) = 0;
};

// One tile on its way through a vision encoder. It advances in short slices, so other work can go between them.
class EncoderPass {
 public:
  virtual ~EncoderPass() = default;

  // After the last slice, returns a row for each of the tile's tokens, valid until the encoder next runs.
  virtual std::optional<ConstMatrix> advance(Compute& compute) = 0;
};

class Encoder {
 public:
  virtual ~Encoder() = default;
  [[nodiscard]] virtual std::unique_ptr<EncoderPass> begin(const Frames& tile) = 0;
};

// How a picture or a video appears in a prompt.
struct MediaLayout {
  std::string markup;       // replaces the chat template's placeholder
  std::vector<Size> tiles;  // each fills a run of the markup's media tokens, which stand for a grid of this size
};

struct VideoLayout {
  MediaLayout media;
  std::vector<std::int64_t> frames;  // of the clip, never decreasing; each tile takes as many as every other
  Size frame_size;                   // once fitted
};

// A model's own way from a picture to tiles, the smallest units that its encoder takes alone. Any thread may use it.
class Preprocessor {
 public:
  virtual ~Preprocessor() = default;

  // What the chat template writes for a picture, and the token that a tile's rows stand in for.
  [[nodiscard]] virtual std::string_view placeholder() const = 0;
  [[nodiscard]] virtual std::string_view media_token() const = 0;

  [[nodiscard]] virtual MediaLayout lay_out(Size picture, Detail detail) const = 0;
  [[nodiscard]] virtual std::vector<Image> cut(Image picture, Detail detail) const = 0;

  // The same for a video, whose markup uses the same media token.
  [[nodiscard]] virtual std::string_view video_placeholder() const = 0;
  [[nodiscard]] virtual VideoLayout lay_out(const Clip& clip, const FrameChoice& choice, Detail detail) const = 0;
  [[nodiscard]] virtual Image fit(Image frame, const VideoLayout& layout) const = 0;
};

// A model's weights and arithmetic. One thread at a time may use it.
struct Network {
  std::unique_ptr<Loader> memory;
  std::unique_ptr<Decoder> decoder;
  std::unique_ptr<Encoder> encoder;  // null for a text model
};

}  // namespace ommat
