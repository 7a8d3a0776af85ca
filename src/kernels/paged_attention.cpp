#include "kernels/paged_attention.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cmath>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/paged_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// So many queries by four keys, or by four vectors of a value, fill three quarters of the registers.
inline constexpr std::size_t kQueries = kLanes == 16 ? 6 : 3;
inline constexpr std::size_t kKeys = 4;
inline constexpr std::size_t kPrefetchPages = 16;
inline constexpr std::size_t kCommonSize = 64;  // of a head; so short a loop is worth unrolling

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

struct Query {
  const float* values;
  float* out;
  std::size_t sees;  // how much of the context, from its start
};

// kCount queries against the keys and values of the head that they share. What a query does not see gets the weight 0,
// which changes no bit of its sums.
template <typename Kept, std::size_t kCount>
class HeadAttention {
 public:
  HeadAttention(const KvMemory& memory, std::size_t layer, std::size_t head, Context context)
      : keys_(reinterpret_cast<const Kept*>(memory.keys(layer, head))),
        values_(reinterpret_cast<const Kept*>(memory.values(layer, head))),
        size_(memory.shape().layers[layer].head_size),
        padded_(memory.shape().layers[layer].padded_size()),
        context_(context) {}

  void run(const Query* queries, Scratch& scratch) const {
    const Matrix work = scratch.padded_matrix(kCount, padded_ + context_.size() + kKeys);
    const Matrix padded = work.col_range(0, padded_);
    const Matrix scores = work.col_range(padded_, context_.size());
    for (std::size_t q = 0; q < kCount; ++q) {
      std::fill(std::copy_n(queries[q].values, size_, padded.row(q)), padded.row(q) + padded_, 0.0F);
    }
    padded_ == kCommonSize ? score<kCommonSize>(padded, scores) : score<0>(padded, scores);

    constexpr Accuracy kAccuracy = sizeof(Kept) == 4 ? Accuracy::full : Accuracy::rough;
    float totals[kCount];
    for (std::size_t q = 0; q < kCount; ++q) {
      totals[q] = exponentiate<kAccuracy>(scores.row(q), queries[q].sees, 1 / std::sqrt(static_cast<float>(size_)));
      std::fill(scores.row(q) + queries[q].sees, scores.row(q) + scores.cols, 0.0F);
    }

    std::size_t first = 0;
    for (; first + 4 * kLanes <= padded_; first += 4 * kLanes) mix<4>(scores, totals, first, queries);
    for (; first < size_; first += kLanes) mix<1>(scores, totals, first, queries);
  }

 private:
  [[nodiscard]] HWY_INLINE std::size_t page_at(std::size_t position) const {
    return context_[std::min(position, context_.size() - 1)];
  }

  // kSize is the padded size of a head, or 0 for any.
  template <std::size_t kSize>
  HWY_NOINLINE void score(ConstMatrix queries, Matrix scores) const {
    const std::size_t size = kSize != 0 ? kSize : padded_;
    for (std::size_t position = 0; position < context_.size(); position += kKeys) {
      const Kept* keys[kKeys];
      FloatVector sums[kCount][kKeys];
      OMMAT_UNROLL for (std::size_t k = 0; k < kKeys; ++k) {
        keys[k] = keys_ + page_at(position + k) * size;
        const Kept* upcoming = keys_ + page_at(position + k + kPrefetchPages) * size;
        for (std::size_t i = 0; i < size; i += kCacheLine / sizeof(Kept)) hwy::Prefetch(upcoming + i);
        OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q) sums[q][k] = hn::Zero(df);
      }
      for (std::size_t i = 0; i < size; i += kLanes) {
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
  HWY_NOINLINE void mix(ConstMatrix weights, const float* totals, std::size_t first, const Query* queries) const {
    FloatVector sums[kCount][kVectors];
    OMMAT_UNROLL for (std::size_t i = 0; i < kCount * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(df);
    for (std::size_t position = 0; position < context_.size(); ++position) {
      const Kept* value = values_ + context_[position] * padded_ + first;
      const Kept* upcoming = values_ + page_at(position + kPrefetchPages) * padded_ + first;
      OMMAT_UNROLL for (std::size_t i = 0; i < kVectors * kLanes; i += kCacheLine / sizeof(Kept)) {
        hwy::Prefetch(upcoming + i);
      }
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
      if (at < size_) store(hn::Div(sums[q][i % kVectors], hn::Set(df, totals[q])), queries[q].out + at, size_ - at);
    }
  }

  const Kept* keys_;
  const Kept* values_;
  std::size_t size_;
  std::size_t padded_;
  Context context_;
};

template <typename Kept, std::size_t kCount = kQueries>
void attend_together(const KvMemory& memory, std::size_t layer, std::size_t head, Context context,
                     std::span<const Query> queries, Scratch& scratch) {
  if (queries.size() == kCount) {
    HeadAttention<Kept, kCount>(memory, layer, head, context).run(queries.data(), scratch);
  } else if constexpr (kCount > 1) {
    attend_together<Kept, kCount - 1>(memory, layer, head, context, queries, scratch);
  }
}

// Where each bundle of a head's queries starts, counted over rows, and then their end. Queries can go together if their
// contexts start alike, as those of one prompt do.
std::vector<std::size_t> bundles_of(std::span<const Context> contexts, std::size_t group) {
  std::vector<std::size_t> starts;
  for (std::size_t row = 0, end = 0; row < contexts.size(); row = end) {
    while (end < contexts.size() && contexts[end].data() == contexts[row].data()) ++end;
    const std::size_t count = (end - row) * group;
    const std::size_t bundles = divide_up(count, kQueries);
    for (std::size_t i = 0; i < bundles; ++i) starts.push_back(row * group + count * i / bundles);
  }
  starts.push_back(contexts.size() * group);
  return starts;
}

template <typename Kept>
void attend(Compute& compute, ConstMatrix queries, std::span<const Context> contexts, const KvMemory& memory,
            std::size_t layer, Matrix out) {
  const KvLayer& shape = memory.shape().layers[layer];
  const std::size_t group = queries.cols / shape.width();
  const std::vector<std::size_t> starts = bundles_of(contexts.first(queries.rows), group);
  const std::size_t bundles = starts.size() - 1;
  // Head by head, so that a head's keys and values stay in cache over all the rows of a prompt.
  compute.for_each(shape.heads * bundles, [&](std::size_t task, Scratch& scratch) HWY_ATTR {
    const std::size_t head = task / bundles;
    Query bundle[kQueries];
    std::size_t count = 0;
    Context longest;
    for (std::size_t i = starts[task % bundles]; i < starts[task % bundles + 1]; ++i) {
      const std::size_t row = i / group;
      const std::size_t column = (head * group + i % group) * shape.head_size;
      bundle[count++] = {queries.row(row) + column, out.row(row) + column, contexts[row].size()};
      if (contexts[row].size() > longest.size()) longest = contexts[row];
    }
    attend_together<Kept>(memory, layer, head, longest, {bundle, count}, scratch);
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
