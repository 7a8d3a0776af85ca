#include "kernels/paged_attention.h"

#include <algorithm>
#include <vector>

#include "kernels/assert_shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/paged_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/float_pages-inl.h"
#include "kernels/quantised_attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

struct RowContexts {
  std::span<const Context> pages;
  std::span<const std::size_t> first_positions;

  [[nodiscard]] std::size_t first_position(std::size_t row) const {
    return first_positions.empty() ? 0 : first_positions[row];
  }

  // Whether a row's context starts within that of the row before it, in the same list.
  [[nodiscard]] bool continues(std::size_t row) const {
    const std::size_t advance = first_position(row) - first_position(row - 1);  // huge if it goes back
    return advance < pages[row - 1].size() && pages[row].data() == &pages[row - 1][advance];
  }
};

// Where each block of a KV head's queries starts, and then where the last ends. Queries share a block if their contexts
// share a page list, as those of one prompt do. In `fast`, the prefill kernel pays from half a panel of queries on.
std::vector<std::size_t> query_blocks_of(const RowContexts& contexts, std::size_t group, Precision precision) {
  std::vector<std::size_t> starts;
  const std::size_t rows = contexts.pages.size();
  for (std::size_t row = 0, end = 0; row < rows; row = end) {
    end = row + 1;
    while (end < rows && contexts.continues(end)) ++end;
    const std::size_t count = (end - row) * group;
    const std::size_t blocks =
        divide_up(count, precision == Precision::fast && count >= kLanes ? kPanelColumns : kQueries);
    for (std::size_t i = 0; i < blocks; ++i) starts.push_back(row * group + count * i / blocks);
  }
  starts.push_back(rows * group);
  return starts;
}

void attend_together(const KernelSet& kernels, const KvMemory& memory, std::size_t layer, std::size_t head,
                     const SharedContext& context, std::span<const Query> queries, Scratch& scratch) {
  if (memory.shape().precision == Precision::f32) {
    return with_query_count(queries.size(), [&](auto count) HWY_ATTR {
      FloatAttention<count()>(HeadPages<float>(memory, layer, head, context)).run(queries, scratch);
    });
  }
  const QuantisedHead pages(memory, layer, head, context);
  with_dot_products(kernels, [&]<typename Dot>(Dot) HWY_ATTR {
    if (queries.size() > kQueries) return PrefillAttention<Dot>(pages).run(queries, scratch);
    with_query_count(queries.size(),
                     [&](auto count) HWY_ATTR { DecodeAttention<Dot, count()>(pages).run(queries, scratch); });
  });
}

void run_paged_attention(Compute& compute, ConstMatrix queries, std::span<const Context> pages,
                         std::span<const std::size_t> first_positions, const KvMemory& memory, std::size_t layer,
                         Matrix out) {
  const RowContexts contexts{pages, first_positions};
  const KvLayer& shape = memory.shape().layers[layer];
  const std::size_t group = queries.cols / shape.width();
  const std::vector<std::size_t> starts = query_blocks_of(contexts, group, memory.shape().precision);
  const std::size_t blocks = starts.size() - 1;
  // Head by head, so that a head's keys and values stay in cache over all the rows of a prompt.
  compute.for_each(shape.heads * blocks, [&](std::size_t task, Scratch& scratch) HWY_ATTR {
    const std::size_t head = task / blocks;
    Query block[kPanelColumns];
    std::size_t count = 0;
    const std::size_t first_row = starts[task % blocks] / group;
    SharedContext shared{contexts.pages[first_row], contexts.first_position(first_row)};
    for (std::size_t i = starts[task % blocks]; i < starts[task % blocks + 1]; ++i) {
      const std::size_t row = i / group;
      const std::size_t column = (head * group + i % group) * shape.head_size;
      const std::size_t hidden = contexts.first_position(row) - shared.first_position;
      const std::size_t visible = hidden + contexts.pages[row].size();
      block[count++] = {queries.row(row) + column, out.row(row) + column, hidden, visible};
      shared.pages = {shared.pages.data(), std::max(shared.pages.size(), visible)};
    }
    attend_together(compute.kernels(), memory, layer, head, shared, {block, count}, scratch);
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
      store_key(keys, size, reinterpret_cast<std::int16_t*>(key));
      store_value(values, size, reinterpret_cast<std::int16_t*>(value));
    }
  }
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(run_store_kv);
HWY_EXPORT(run_paged_attention);

void store_kv(const KvMemory& memory, std::size_t layer, Page page, std::span<const float> keys,
              std::span<const float> values) {
  assert_shape("the width of a token's keys", keys.size(), memory.shape().layers.at(layer).width());
  assert_shape("the width of a token's values", values.size(), keys.size());
  HWY_DYNAMIC_DISPATCH(run_store_kv)(memory, layer, page, keys.data(), values.data());
}

void attend_pages(Compute& compute, ConstMatrix queries, std::span<const Context> contexts, const KvMemory& memory,
                  std::size_t layer, Matrix out, std::span<const std::size_t> first_positions) {
  assert_shape("paged attention's output width", out.cols, queries.cols);
  assert_shape("paged attention's number of output rows", out.rows, queries.rows);
  assert_shape("paged attention's number of contexts", contexts.size(), queries.rows);
  if (!first_positions.empty())
    assert_shape("paged attention's number of positions", first_positions.size(), queries.rows);
  assert_shape("the queries' width modulo the keys'", queries.cols % memory.shape().layers.at(layer).width(), 0);
  HWY_DYNAMIC_DISPATCH(run_paged_attention)(compute, queries, contexts, first_positions, memory, layer, out);
}

}  // namespace ommat
#endif
