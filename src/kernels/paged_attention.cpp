#include "kernels/paged_attention.h"

#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/paged_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/float_pages-inl.h"
#include "kernels/rounded_attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// Where each bundle of a head's queries starts, counted over rows, and then their end. Queries can go together if their
// contexts start alike, as those of one prompt do. In `fast`, half a panel of those is worth a whole one.
std::vector<std::size_t> bundles_of(std::span<const Context> contexts, std::size_t group, Precision precision) {
  std::vector<std::size_t> starts;
  for (std::size_t row = 0, end = 0; row < contexts.size(); row = end) {
    while (end < contexts.size() && contexts[end].data() == contexts[row].data()) ++end;
    const std::size_t count = (end - row) * group;
    const std::size_t bundles =
        divide_up(count, precision == Precision::fast && count >= kLanes ? kPanelColumns : kQueries);
    for (std::size_t i = 0; i < bundles; ++i) starts.push_back(row * group + count * i / bundles);
  }
  starts.push_back(contexts.size() * group);
  return starts;
}

void attend_together(const KernelSet& kernels, const KvMemory& memory, std::size_t layer, std::size_t head,
                     Context context, std::span<const Query> queries, Scratch& scratch) {
  if (memory.shape().precision == Precision::f32) {
    return with_query_count(queries.size(), [&](auto count) HWY_ATTR {
      FloatAttention<count()>(HeadPages<float>(memory, layer, head, context)).run(queries, scratch);
    });
  }
  const RoundedHead pages(memory, layer, head, context);
  with_dot_products(kernels, [&]<typename Dot>(Dot) HWY_ATTR {
    if (queries.size() > kQueries) return ManyQueries<Dot>(pages).run(queries, scratch);
    with_query_count(queries.size(),
                     [&](auto count) HWY_ATTR { FewQueries<Dot, count()>(pages).run(queries, scratch); });
  });
}

void run_paged_attention(Compute& compute, ConstMatrix queries, std::span<const Context> contexts,
                         const KvMemory& memory, std::size_t layer, Matrix out) {
  const KvLayer& shape = memory.shape().layers[layer];
  const std::size_t group = queries.cols / shape.width();
  const std::vector<std::size_t> starts = bundles_of(contexts.first(queries.rows), group, memory.shape().precision);
  const std::size_t bundles = starts.size() - 1;
  // Head by head, so that a head's keys and values stay in cache over all the rows of a prompt.
  compute.for_each(shape.heads * bundles, [&](std::size_t task, Scratch& scratch) HWY_ATTR {
    const std::size_t head = task / bundles;
    Query bundle[kPanelColumns];
    std::size_t count = 0;
    Context longest;
    for (std::size_t i = starts[task % bundles]; i < starts[task % bundles + 1]; ++i) {
      const std::size_t row = i / group;
      const std::size_t column = (head * group + i % group) * shape.head_size;
      bundle[count++] = {queries.row(row) + column, out.row(row) + column, contexts[row].size()};
      if (contexts[row].size() > longest.size()) longest = contexts[row];
    }
    attend_together(compute.kernels(), memory, layer, head, longest, {bundle, count}, scratch);
  });
}

void run_store_kv(const KvMemory& memory, std::size_t layer, Page page, const float* keys, const float* values) {
  const auto [heads, size] = memory.shape().layers[layer];
  const std::size_t offset = page * memory.shape().vector_bytes(layer);
  for (std::size_t head = 0; head < heads; ++head, keys += size, values += size) {
    std::byte* key = memory.keys(layer, head) + offset;
    std::byte* value = memory.values(layer, head) + offset;
    if (memory.shape().precision == Precision::f32) {
      std::memcpy(key, keys, size * sizeof(float));
      std::memcpy(value, values, size * sizeof(float));
    } else {
      keep_key(keys, size, reinterpret_cast<std::int16_t*>(key));
      keep_value(values, size, reinterpret_cast<std::int16_t*>(value));
    }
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
