#include "kernels/tensor.h"

#include <cstring>

#include "kernels/assert_shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor.cpp"
#include <hwy/foreach_target.h>

#include "simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

template <typename Half>
void widen(const std::uint8_t* bytes, std::size_t count, float* out) {
  const hn::Rebind<Half, Floats> halves;
  const hn::Repartition<std::uint8_t, decltype(halves)> raw;
  const auto promote = [&](auto loaded) HWY_ATTR { return hn::PromoteTo(df, hn::BitCast(halves, loaded)); };
  std::size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(promote(hn::LoadU(raw, bytes + 2 * i)), df, out + i);
  if (i < count) hn::StoreN(promote(hn::LoadN(raw, bytes + 2 * i, 2 * (count - i))), df, out + i, count - i);
}

void read_floats(NumberType type, const std::uint8_t* bytes, std::size_t count, float* out) {
  switch (type) {
    case NumberType::f32:
      std::memcpy(out, bytes, count * sizeof(float));
      return;
    case NumberType::f16:
      return widen<hwy::float16_t>(bytes, count, out);
    case NumberType::bf16:
      return widen<hwy::bfloat16_t>(bytes, count, out);
  }
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(read_floats);

void Tensor::read_row(std::size_t row, float* out) const {
  assert_index("the row to read of a tensor", row, rows);
  HWY_DYNAMIC_DISPATCH(read_floats)(type, data + row * cols * size_of(type), cols, out);
}

std::vector<float> Tensor::to_floats() const {
  std::vector<float> values(rows * cols);
  for (std::size_t row = 0; row < rows; ++row) read_row(row, values.data() + row * cols);
  return values;
}

}  // namespace ommat
#endif
