#pragma once

#include <cstddef>
#include <vector>

#include "base/token.h"
#include "base/units.h"
#include "kernels/memory.h"
#include "kernels/precision.h"

namespace ommat {

struct KvLayer {
  std::size_t heads = 0;
  std::size_t head_size = 0;

  [[nodiscard]] std::size_t width() const { return heads * head_size; }
  // Padded with zeros to whole vectors of floats on any instruction set.
  [[nodiscard]] std::size_t padded_size() const { return round_up(head_size, 16); }
};

struct KvShape {
  std::vector<KvLayer> layers;           // those with keys and values of their own
  Precision precision = Precision::f32;  // fast keeps 16-bit integers

  [[nodiscard]] std::size_t vector_bytes(std::size_t layer) const {
    return layers[layer].padded_size() * (precision == Precision::f32 ? 4 : 2);
  }
  [[nodiscard]] std::size_t layer_bytes(std::size_t layer) const {
    return layers[layer].heads * 2 * vector_bytes(layer);
  }
  [[nodiscard]] std::size_t page_bytes() const {
    std::size_t bytes = 0;
    for (std::size_t layer = 0; layer < layers.size(); ++layer) bytes += layer_bytes(layer);
    return bytes;
  }
};

// The keys and values of all sequences. A page holds one token's, so a shared prefix can end anywhere and nothing is
// ever copied. Pages take no memory until they are used.
class KvMemory {
 public:
  KvMemory(const KvShape& shape, std::size_t pages)
      : shape_(shape), pages_(pages), memory_(pages * shape.page_bytes() + kCacheLine, Mapping::Pages::small) {
    for (std::size_t layer = 0; layer < shape.layers.size(); ++layer) {
      starts_.push_back(starts_.back() + pages * shape.layer_bytes(layer));
    }
  }

  [[nodiscard]] const KvShape& shape() const { return shape_; }

  // One head's vectors, page after page, so that attention reads forwards through memory.
  [[nodiscard]] std::byte* keys(std::size_t layer, std::size_t head) const {
    return memory_.data() + starts_[layer] + head * 2 * plane_bytes(layer);
  }
  [[nodiscard]] std::byte* values(std::size_t layer, std::size_t head) const {
    return keys(layer, head) + plane_bytes(layer);
  }

 private:
  [[nodiscard]] std::size_t plane_bytes(std::size_t layer) const { return pages_ * shape_.vector_bytes(layer); }

  KvShape shape_;
  std::size_t pages_;
  Mapping memory_;  // with room for a load that reaches past the last page
  std::vector<std::size_t> starts_ = {0};
};

}  // namespace ommat
