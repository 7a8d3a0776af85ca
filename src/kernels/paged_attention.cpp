#include "kernels/paged_attention.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/paged_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// Three queries by four keys, or by four vectors of a value, fill twelve registers.
inline constexpr std::size_t kQueries = 3;
inline constexpr std::size_t kKeys = 4;
inline constexpr std::size_t kPrefetchPages = 16;

using Half = hwy::float16_t;
using Four = hn::FixedTag<float, kKeys>;

HWY_INLINE FloatVector load_kept(const float* from) { return load(from); }
HWY_INLINE FloatVector load_kept(const Half* from) {
  return hn::PromoteTo(df, hn::LoadU(hn::Rebind<Half, Floats>(), from));
}

HWY_INLINE void keep(FloatVector values, float* to) { store(values, to); }
HWY_INLINE void keep(FloatVector values, Half* to) {
  const hn::Rebind<Half, Floats> halves;
  const FloatVector largest = hn::Set(df, 65504);
  hn::StoreU(hn::DemoteTo(halves, hn::Clamp(values, hn::Neg(largest), largest)), halves, to);
}

template <typename Vector>
HWY_INLINE hn::Vec<Four> add_blocks(Vector blocks) {
  const hn::DFromV<Vector> whole;
  if constexpr (hn::MaxLanes(whole) == kKeys) {
    return blocks;
  } else {
    const hn::Half<decltype(whole)> half;
    return add_blocks(hn::Add(hn::LowerHalf(half, blocks), hn::UpperHalf(half, blocks)));
  }
}

// The sum of each vector's lanes, all four in the same order.
HWY_INLINE hn::Vec<Four> add_lanes(const FloatVector (&v)[kKeys]) {
  const hn::Repartition<std::uint64_t, Floats> pairs;
  const auto ab = hn::BitCast(pairs, hn::Add(hn::InterleaveLower(df, v[0], v[1]), hn::InterleaveUpper(df, v[0], v[1])));
  const auto cd = hn::BitCast(pairs, hn::Add(hn::InterleaveLower(df, v[2], v[3]), hn::InterleaveUpper(df, v[2], v[3])));
  return add_blocks(hn::Add(hn::BitCast(df, hn::InterleaveLower(pairs, ab, cd)),
                            hn::BitCast(df, hn::InterleaveUpper(pairs, ab, cd))));
}

// kCount queries of one token against the keys and values of the head that they share.
template <typename Kept, std::size_t kCount>
class HeadAttention {
 public:
  HeadAttention(const KvMemory& memory, std::size_t layer, std::size_t head, Context context)
      : keys_(reinterpret_cast<const Kept*>(memory.keys(layer, head))),
        values_(reinterpret_cast<const Kept*>(memory.values(layer, head))),
        size_(memory.shape().layers[layer].head_size),
        padded_(memory.shape().layers[layer].padded_size()),
        context_(context) {}

  void run(const float* queries, float* out, Scratch& scratch) const {
    const Matrix work = scratch.matrix(kCount, padded_ + round_up(context_.size(), 16));
    const Matrix padded = work.col_range(0, padded_);
    const Matrix scores = work.col_range(padded_, context_.size());
    for (std::size_t q = 0; q < kCount; ++q) {
      std::fill(std::copy_n(queries + q * size_, size_, padded.row(q)), padded.row(q) + padded_, 0.0F);
    }
    score(padded, scores);

    constexpr Accuracy kAccuracy = sizeof(Kept) == 4 ? Accuracy::full : Accuracy::rough;
    float totals[kCount];
    for (std::size_t q = 0; q < kCount; ++q) {
      totals[q] = exponentiate<kAccuracy>(scores.row(q), scores.cols, 1 / std::sqrt(static_cast<float>(size_)));
    }

    std::size_t first = 0;
    for (; first + 4 * kLanes <= padded_; first += 4 * kLanes) mix<4>(scores, totals, first, out);
    for (; first < size_; first += kLanes) mix<1>(scores, totals, first, out);
  }

 private:
  [[nodiscard]] HWY_INLINE std::size_t offset_of(std::size_t position) const {
    return context_[std::min(position, context_.size() - 1)] * padded_;
  }

  HWY_INLINE void prefetch(const Kept* vector) const {
    for (std::size_t i = 0; i < padded_; i += kCacheLine / sizeof(Kept)) hwy::Prefetch(vector + i);
  }

  HWY_NOINLINE void score(ConstMatrix queries, Matrix scores) const {
    for (std::size_t position = 0; position < context_.size(); position += kKeys) {
      const Kept* keys[kKeys];
      FloatVector sums[kCount][kKeys];
      OMMAT_UNROLL for (std::size_t k = 0; k < kKeys; ++k) {
        keys[k] = keys_ + offset_of(position + k);
        prefetch(keys_ + offset_of(position + k + kPrefetchPages));
        OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q) sums[q][k] = hn::Zero(df);
      }
      for (std::size_t i = 0; i < padded_; i += kLanes) {
        OMMAT_UNROLL for (std::size_t k = 0; k < kKeys; ++k) {
          const FloatVector key = load_kept(keys[k] + i);
          OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q) {
            sums[q][k] = hn::MulAdd(load(queries.row(q) + i), key, sums[q][k]);
          }
        }
      }
      OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q)
          hn::StoreU(add_lanes(sums[q]), Four(), scores.row(q) + position);
    }
  }

  // kVectors vectors of each result, from element `first` on.
  template <std::size_t kVectors>
  HWY_NOINLINE void mix(ConstMatrix weights, const float* totals, std::size_t first, float* out) const {
    FloatVector sums[kCount][kVectors];
    OMMAT_UNROLL for (std::size_t i = 0; i < kCount * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(df);
    for (std::size_t position = 0; position < context_.size(); ++position) {
      const Kept* value = values_ + context_[position] * padded_ + first;
      hwy::Prefetch(values_ + offset_of(position + kPrefetchPages) + first);
      OMMAT_UNROLL for (std::size_t v = 0; v < kVectors; ++v) {
        const FloatVector part = load_kept(value + v * kLanes);
        OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q) {
          sums[q][v] = hn::MulAdd(hn::Set(df, weights.row(q)[position]), part, sums[q][v]);
        }
      }
    }
    OMMAT_UNROLL for (std::size_t i = 0; i < kCount * kVectors; ++i) {
      const std::size_t q = i / kVectors;
      const std::size_t at = first + i % kVectors * kLanes;
      if (at < size_) store(hn::Div(sums[q][i % kVectors], hn::Set(df, totals[q])), out + q * size_ + at, size_ - at);
    }
  }

  const Kept* keys_;
  const Kept* values_;
  std::size_t size_;
  std::size_t padded_;
  Context context_;
};

template <typename Kept>
void attend(Compute& compute, ConstMatrix queries, std::span<const Context> contexts, const KvMemory& memory,
            std::size_t layer, Matrix out) {
  const KvLayer& shape = memory.shape().layers[layer];
  const std::size_t group = queries.cols / shape.width();
  const std::size_t parts = divide_up(group, kQueries);
  // Head by head, so that a head's keys and values stay in cache over all the rows of a prompt.
  compute.for_each(shape.heads * queries.rows * parts, [&](std::size_t task, Scratch& scratch) HWY_ATTR {
    const std::size_t head = task / parts / queries.rows;
    const std::size_t row = task / parts % queries.rows;
    const std::size_t first = group * (task % parts) / parts;
    const std::size_t count = group * (task % parts + 1) / parts - first;
    const std::size_t column = (head * group + first) * shape.head_size;
    const auto run = [&]<std::size_t kCount>() HWY_ATTR {
      HeadAttention<Kept, kCount>(memory, layer, head, contexts[row])
          .run(queries.row(row) + column, out.row(row) + column, scratch);
    };
    if (count == 1) run.template operator()<1>();
    if (count == 2) run.template operator()<2>();
    if (count == 3) run.template operator()<3>();
  });
}

void run_paged_attention(Compute& compute, ConstMatrix queries, std::span<const Context> contexts,
                         const KvMemory& memory, std::size_t layer, Matrix out) {
  const auto run = memory.shape().precision == Precision::f32 ? attend<float> : attend<Half>;
  run(compute, queries, contexts, memory, layer, out);
}

template <typename Kept>
void keep_vector(const float* from, std::size_t size, std::byte* to) {
  for (std::size_t i = 0; i < size; i += kLanes) keep(load(from + i, size - i), reinterpret_cast<Kept*>(to) + i);
}

void run_store_kv(const KvMemory& memory, std::size_t layer, Page page, const float* keys, const float* values) {
  const KvLayer& shape = memory.shape().layers[layer];
  const std::size_t offset = page * memory.shape().vector_bytes(layer);
  const auto put = memory.shape().precision == Precision::f32 ? keep_vector<float> : keep_vector<Half>;
  for (std::size_t head = 0; head < shape.heads; ++head) {
    put(keys + head * shape.head_size, shape.head_size, memory.keys(layer, head) + offset);
    put(values + head * shape.head_size, shape.head_size, memory.values(layer, head) + offset);
  }
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(run_store_kv);
HWY_EXPORT(run_paged_attention);

void store_kv(const KvMemory& memory, std::size_t layer, Page page, const float* keys, const float* values) {
  HWY_DYNAMIC_DISPATCH(run_store_kv)(memory, layer, page, keys, values);
}

void attend_pages(Compute& compute, ConstMatrix queries, std::span<const Context> contexts, const KvMemory& memory,
                  std::size_t layer, Matrix out) {
  HWY_DYNAMIC_DISPATCH(run_paged_attention)(compute, queries, contexts, memory, layer, out);
}

}  // namespace ommat
#endif
