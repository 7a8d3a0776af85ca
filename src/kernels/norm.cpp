#include "kernels/norm.h"

#include "kernels/assert_shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/quantise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

HWY_INLINE FloatVector inverse_rms(const float* x, std::size_t size, float epsilon) {
  const float length = l2_norm(x, size);
  return hn::Set(df, 1 / std::sqrt(length * length / static_cast<float>(size) + epsilon));
}

void layer_norm_row(const float* x, const LayerNorm& norm, float* out) {
  const std::size_t size = norm.gain.size();
  FloatVector sum = hn::Zero(df);
  for_each_vector(size, [&](std::size_t i, std::size_t count) HWY_ATTR { sum = hn::Add(sum, load(x + i, count)); });
  const FloatVector mean = hn::Set(df, hn::ReduceSum(df, sum) / static_cast<float>(size));
  for_each_vector(size, [&](std::size_t i, std::size_t count)
                            HWY_ATTR { store(hn::Sub(load(x + i, count), mean), out + i, count); });
  const FloatVector factor = inverse_rms(out, size, norm.epsilon);
  for_each_vector(size, [&](std::size_t i, std::size_t count) HWY_ATTR {
    const FloatVector unit = hn::Mul(load(out + i, count), factor);
    store(hn::MulAdd(unit, load(&norm.gain[i], count), load(&norm.bias[i], count)), out + i, count);
  });
}

void rms_norm_row(const float* x, const RmsNorm& norm, float* out) {
  const FloatVector factor = inverse_rms(x, norm.gain.size(), norm.epsilon);
  for_each_vector(norm.gain.size(), [&](std::size_t i, std::size_t count) HWY_ATTR {
    store(hn::Mul(hn::Mul(load(x + i, count), factor), load(&norm.gain[i], count)), out + i, count);
  });
}

void add_rms_norm_row(float* x, const RmsNorm& norm, float* out, float factor) {
  rms_norm_row(x, norm, x);
  for_each_vector(norm.gain.size(), [&](std::size_t i, std::size_t count) HWY_ATTR {
    store(hn::Mul(hn::Add(load(out + i, count), load(x + i, count)), hn::Set(df, factor)), out + i, count);
  });
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(layer_norm_row);
HWY_EXPORT(rms_norm_row);
HWY_EXPORT(add_rms_norm_row);

namespace {

void assert_norm_shapes(ConstMatrix x, const std::vector<float>& gain, ConstMatrix out) {
  assert_shape("a norm's input width", x.cols, gain.size());
  assert_shape("a norm's output width", out.cols, gain.size());
  assert_shape("a norm's number of output rows", out.rows, x.rows);
}

}  // namespace

void layer_norm(Compute& compute, ConstMatrix x, const LayerNorm& norm, Matrix out) {
  assert_norm_shapes(x, norm.gain, out);
  assert_shape("the length of a norm's bias", norm.bias.size(), x.cols);
  compute.for_each_row(x.rows,
                       [&](std::size_t r) { HWY_DYNAMIC_DISPATCH(layer_norm_row)(x.row(r), norm, out.row(r)); });
}

void rms_norm(Compute& compute, ConstMatrix x, const RmsNorm& norm, Matrix out) {
  assert_norm_shapes(x, norm.gain, out);
  compute.for_each_row(x.rows, [&](std::size_t r) { HWY_DYNAMIC_DISPATCH(rms_norm_row)(x.row(r), norm, out.row(r)); });
}

void add_rms_norm(Compute& compute, Matrix x, const RmsNorm& norm, Matrix out, float factor) {
  assert_norm_shapes(x, norm.gain, out);
  compute.for_each_row(
      x.rows, [&](std::size_t r) { HWY_DYNAMIC_DISPATCH(add_rms_norm_row)(x.row(r), norm, out.row(r), factor); });
}

void rms_norm_heads(std::span<float> heads, const RmsNorm& norm) {
  assert_shape("a row's width modulo its norm's", heads.size() % norm.gain.size(), 0);
  for (std::size_t at = 0; at < heads.size(); at += norm.gain.size()) {
    HWY_DYNAMIC_DISPATCH(rms_norm_row)(&heads[at], norm, &heads[at]);
  }
}

}  // namespace ommat
#endif
