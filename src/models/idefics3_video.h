#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "models/family.h"

namespace ommat {

// Which frames of a video SmolVLM2 sees, and the words around them. Earlier SmolVLM models are shown video in the same
// way.
class SmolVlmVideo {
 public:
  explicit SmolVlmVideo(const ModelFiles& files);

  // `frame` is how one untiled picture appears in a prompt.
  [[nodiscard]] VideoLayout lay_out(const Clip& clip, const FrameChoice& choice, const MediaLayout& frame,
                                    Size frame_size) const;

  // With a video, transformers sets SmolVLM2's own chat template aside for this one, but not those of earlier models.
  [[nodiscard]] std::optional<std::string_view> chat_template() const;

 private:
  bool has_own_template_;
  double fps_ = 1;
  int max_frames_ = 64;
};

}  // namespace ommat
