#pragma once

#include <cstddef>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/request.h"

namespace ommat {

inline constexpr std::size_t kMaxEmbeddingInputs = 2048;  // in one call, of which kMaxPictures may be pictures
inline constexpr int kDefaultEmbeddedFrames = 8;          // of a video

// A vector of length 1, so the cosine of two is their dot product.
using Embedding = std::vector<float>;

// The model's logit that a text describes a picture is scale x cosine + bias.
struct LogitScale {
  float scale = 1;
  float bias = 0;
};

// What puts pictures and texts into one space of vectors. Any number of threads may call it at once, and their inputs
// are batched. A vector does not depend on its batch.
class Embedder {
 public:
  virtual ~Embedder() = default;

  [[nodiscard]] virtual std::string model_name() const = 0;
  [[nodiscard]] virtual std::size_t dimension() const = 0;
  [[nodiscard]] virtual LogitScale logit_scale() const = 0;

  // The tokens that the inputs take. It reads no more of the media than their headers, and throws Fault::bad_input, or
  // Fault::context_exceeded for a text that is too long.
  [[nodiscard]] virtual std::size_t count_tokens(std::span<const Part> inputs) = 0;

  // A vector for each text, picture or video; a video's is the mean of some frames'. It decodes on the caller's thread,
  // within the memory budget, and waits for the result. It throws as count_tokens() does.
  [[nodiscard]] virtual std::vector<Embedding> embed(std::span<const Part> inputs, Lane lane,
                                                     const std::stop_token& stop) = 0;
};

// Throws if the values have no direction.
Embedding unit_vector(std::span<const float> values);

// The sum of one or more vectors, scaled to length 1: one embedding for an item with several pictures.
Embedding mean_embedding(std::span<const Embedding> vectors);

}  // namespace ommat
