// What both precisions of the text model's attention share.
#if defined(OMMAT_PAGE_QUERIES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_PAGE_QUERIES_INL_H
#undef OMMAT_PAGE_QUERIES_INL_H
#else
#define OMMAT_PAGE_QUERIES_INL_H
#endif

#include <algorithm>

#include "kernels/paged_attention.h"
#include "simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// So many queries by four keys fill three quarters of the registers.
inline constexpr std::size_t kQueries = kLanes == 16 ? 6 : 3;
inline constexpr std::size_t kKeys = 4;
inline constexpr std::size_t kCommonSize = 64;  // of a head; so short a loop is worth unrolling

struct Query {
  const float* values;
  float* out;
  std::size_t hidden;   // how much of the shared context's start lies before its window
  std::size_t visible;  // where its window ends
};

// All the pages that some queries attend to.
struct SharedContext {
  Context pages;
  std::size_t first_position;
};

// The keys and values of the head that some queries share.
template <typename Kept>
struct HeadPages {
  HeadPages(const KvMemory& memory, std::size_t layer, std::size_t head, const SharedContext& shared)
      : keys(reinterpret_cast<const Kept*>(memory.keys(layer, head))),
        values(reinterpret_cast<const Kept*>(memory.values(layer, head))),
        size(memory.shape().layers[layer].head_size),
        padded(memory.shape().layers[layer].padded_size()),
        context(shared.pages),
        first_position(shared.first_position) {}

  // Of a token's vector among the keys or the values. The last token stands in for any after it.
  [[nodiscard]] HWY_INLINE std::size_t offset_at(std::size_t position) const {
    return context[std::min(position, context.size() - 1)] * padded;
  }

  const Kept* keys;
  const Kept* values;
  std::size_t size;
  std::size_t padded;
  Context context;
  std::size_t first_position;
};

// The sum of each vector's lanes, all four in the same order.
template <typename Vector>
HWY_INLINE auto add_lanes(const Vector (&v)[kKeys]) {
  const hn::DFromV<Vector> d;
  const hn::Repartition<std::uint64_t, decltype(d)> pairs;
  const auto ab = hn::BitCast(pairs, hn::Add(hn::InterleaveLower(d, v[0], v[1]), hn::InterleaveUpper(d, v[0], v[1])));
  const auto cd = hn::BitCast(pairs, hn::Add(hn::InterleaveLower(d, v[2], v[3]), hn::InterleaveUpper(d, v[2], v[3])));
  return add_blocks(
      hn::Add(hn::BitCast(d, hn::InterleaveLower(pairs, ab, cd)), hn::BitCast(d, hn::InterleaveUpper(pairs, ab, cd))));
}

// Calls `body` with `count`, which is at most kQueries, as a constant.
template <std::size_t kCount = kQueries, typename Body>
void with_query_count(std::size_t count, const Body& body) {
  if (count == kCount) {
    body(std::integral_constant<std::size_t, kCount>());
  } else if constexpr (kCount > 1) {
    with_query_count<kCount - 1>(count, body);
  }
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
