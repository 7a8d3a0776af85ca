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
#include "models/encoder_pass.h"
#include "models/loader.h"

namespace ommat {

// A token's place for a model that sees pictures as grids. Text advances all three together; a tile keeps one time,
// counts rows and columns from there, and takes as many places as its longer side.
struct GridPosition {
  std::size_t time = 0;
  std::size_t row = 0;
  std::size_t column = 0;
};

// One token of one sequence in a forward pass.
struct BatchRow {
  TokenId token = 0;
  const float* embedding = nullptr;  // a media token brings its own
  Context context;                   // its length gives the token's position
  GridPosition position;
  std::size_t ahead = 0;   // with whole tiles: how many of its tile's pages come after the end of `context`
  bool is_cached = false;  // its page is filled already, or by another row of this pass
  bool wants_logits = false;

  // With sliding layers: `context` and `is_cached` for their own memory. Pages before the window hold other tokens.
  Context window;
  bool is_window_cached = false;
  // With recurrent layers: the state that the token reads and the one that it writes, in the order of the rows.
  Page state_before = 0;
  Page state_after = 0;
};

// What a decoder keeps of its sequences' tokens. It takes no memory until it is used.
struct DecoderMemory {
  KvMemory pages;
  KvMemory window;  // of the sliding layers
  std::size_t state_size = 0;
  Mapping states;

  [[nodiscard]] float* state(Page slot) const { return reinterpret_cast<float*>(states.data()) + slot * state_size; }
};

// The language model.
class Decoder {
 public:
  struct Shape {
    std::size_t media_width = 0;  // of a media token's embedding
    std::size_t vocabulary = 0;
    KvShape kv;  // of the layers that attend to the whole sequence
    // If a tile's tokens see each other, the most that one can have. No pass may end inside such a tile.
    std::size_t longest_whole_tile = 0;

    // Other layers may either attend to the last `window` tokens, or be recurrent.
    KvShape sliding_kv;
    std::size_t window = 0;
    std::size_t state_size = 0;  // the floats of all recurrent layers; zeros before the first token
  };

  virtual ~Decoder() = default;
  [[nodiscard]] const Shape& shape() const { return shape_; }

  // Fills the rows' pages. Returns the logits of the rows that want them, in order, valid until the next call.
  virtual Matrix forward(Compute& compute, std::span<const BatchRow> rows, const DecoderMemory& memory) = 0;

 protected:
  Shape shape_;
};

class Encoder {
 public:
  virtual ~Encoder() = default;
  // The workspace and the tile must outlive the pass.
  [[nodiscard]] virtual EncoderPass encode(EncoderWorkspace& work, const Frames& tile) const = 0;
};

// How a picture or a video appears in a prompt.
struct MediaLayout {
  std::string markup;       // replaces the chat template's placeholder
  std::vector<Size> tiles;  // each fills a run of the markup's media tokens, which stand for a grid of this size

  void add_tile(std::string_view media_token, Size grid) {
    for (int i = 0; i < grid.width * grid.height; ++i) markup += media_token;
    tiles.push_back(grid);
  }
};

struct VideoLayout {
  MediaLayout media;
  std::vector<std::int64_t> frames;  // of the clip, never decreasing; each tile takes as many as every other
  Size frame_size;                   // once fitted
};

// Turns a picture into a model's tiles, the smallest units that its encoder takes alone. Any thread may use it.
class Preprocessor {
 public:
  virtual ~Preprocessor() = default;

  // What the chat template writes for a picture, and the token that a tile's rows stand in for.
  [[nodiscard]] virtual std::string_view placeholder() const = 0;
  [[nodiscard]] virtual std::string_view media_token() const { return placeholder(); }

  [[nodiscard]] virtual MediaLayout lay_out(Size picture, Detail detail) const = 0;
  [[nodiscard]] virtual std::vector<Image> cut(Image picture, Detail detail) const = 0;

  // The same for a video, whose markup uses the same media token.
  [[nodiscard]] virtual std::string_view video_placeholder() const = 0;
  [[nodiscard]] virtual VideoLayout lay_out(const Clip& clip, const FrameChoice& choice, Detail detail) const = 0;
  [[nodiscard]] virtual Image fit(Image frame, const VideoLayout& layout) const = 0;

  // A chat template that takes the place of the checkpoint's in a request with a video.
  [[nodiscard]] virtual std::optional<std::string_view> video_template() const { return std::nullopt; }
};

// A model's weights and arithmetic. One thread at a time may use it.
struct Network {
  std::unique_ptr<Loader> memory;
  std::unique_ptr<Decoder> decoder;
  std::unique_ptr<Encoder> encoder;  // null for a text model
};

}  // namespace ommat
