#pragma once

#include <cstddef>

#include "base/token.h"
#include "base/units.h"
#include "kernels/memory.h"
#include "kernels/precision.h"

namespace ommat {

struct KvShape {
  std::size_t layers = 0;
  std::size_t heads = 0;
  std::size_t head_size = 0;
  Precision precision = Precision::f32;  // fast keeps float16

  // Padded with zeros to whole vectors of any instruction set.
  [[nodiscard]] std::size_t padded_size() const { return round_up(head_size, 16); }
  [[nodiscard]] std::size_t vector_bytes() const { return padded_size() * (precision == Precision::f32 ? 4 : 2); }
  [[nodiscard]] std::size_t page_bytes() const { return layers * heads * 2 * vector_bytes(); }
};

// The keys and values of all sequences. A page holds one token's, so a shared prefix can end anywhere and nothing is
// ever copied. Pages take no memory until they are used.
class KvMemory {
 public:
  KvMemory(const KvShape& shape, std::size_t pages)
      : shape_(shape), pages_(pages), memory_(pages * shape.page_bytes(), Mapping::Pages::small) {}

  [[nodiscard]] const KvShape& shape() const { return shape_; }

  // One head's vectors, page after page, so that attention reads forwards through memory.
  [[nodiscard]] std::byte* keys(std::size_t layer, std::size_t head) const {
    return memory_.data() + (layer * shape_.heads + head) * 2 * plane_bytes();
  }
  [[nodiscard]] std::byte* values(std::size_t layer, std::size_t head) const {
    return keys(layer, head) + plane_bytes();
  }

 private:
  [[nodiscard]] std::size_t plane_bytes() const { return pages_ * shape_.vector_bytes(); }

  KvShape shape_;
  std::size_t pages_;
  Mapping memory_;
};

}  // namespace ommat
