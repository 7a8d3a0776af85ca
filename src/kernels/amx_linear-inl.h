// Linear layers on AMX. They read the vector kernels' weights and form the same integer sums, so a row has the same
// bits on either.
#if defined(OMMAT_AMX_LINEAR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_AMX_LINEAR_INL_H
#undef OMMAT_AMX_LINEAR_INL_H
#else
#define OMMAT_AMX_LINEAR_INL_H
#endif

#include "kernels/amx-inl.h"
#include "kernels/epilogue-inl.h"
#include "kernels/grouped_formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// Quantised rows lie in pairs of tiles, a pair for each chunk of inputs, so that each tile is read from one run of
// memory.
inline constexpr std::size_t kLeftTileBytes = kAmxRows * kAmxRowBytes;
constexpr AmxOperand rows_operand(const std::byte* rows) {
  return {rows, kAmxRowBytes, kLeftTileBytes, 2 * kLeftTileBytes};
}

// A quarter of the second-level cache of the CPUs that have AMX.
inline constexpr std::size_t kAmxBlockBytes = 512 * kKiB;

// Brings the next panel into the second-level cache, a share at each of a panel's steps.
class PanelPrefetcher {
 public:
  PanelPrefetcher(const std::byte* next, std::size_t bytes, std::size_t steps)
      : next_(next), lines_(divide_up(bytes, steps * kCacheLine)) {}

  HWY_INLINE void step() {
    for (std::size_t i = 0; i < lines_; ++i, next_ += kCacheLine) __builtin_prefetch(next_, 0, 2);
  }

 private:
  const std::byte* next_;
  std::size_t lines_;
};

struct AmxByteMultiplier {
  using Sum = std::int32_t;
  static constexpr std::size_t kRows = 2 * kAmxRows;
  static constexpr std::size_t kBlockBytes = kAmxBlockBytes;
  static constexpr std::size_t row_bytes(std::size_t depth) { return depth; }

  static float quantise_row(const Product<Sum>& product, std::size_t row, const float* x, float* work) {
    std::byte* to = product.rows + row / kRows * kRows * product.depth + row % kRows * kAmxRowBytes;
    return Int8::quantise_row(x, product.weights.inputs, to, work, 0, 2 * kLeftTileBytes);
  }

  // A block's epilogue runs in slices between the next block's steps, so that the tile unit does not wait for it.
  static void run(const Product<Sum>& product, ProductTask task, Scratch&) {
    const std::size_t steps = product.depth / kChunk;
    const std::size_t slice = round_up(divide_up(kRows, steps), 4);
    const std::size_t panel_bytes = Int8::panel_bytes(product.depth);
    alignas(kCacheLine) Sum sums[kRows][kPanelColumns];
    struct {
      std::size_t panel = 0, first = 0, rows = 0;
    } last;
    const auto finish_last = [&](std::size_t from, std::size_t most) HWY_ATTR {
      if (from >= last.rows) return;
      product.epilogue.apply(sums[from], last.panel, last.first + from, overlap(from, most, last.rows));
    };
    with_amx(product.kernels, [&](auto& amx) HWY_ATTR {
      for (std::size_t panel = task.first_panel; panel < task.end_panel; ++panel) {
        const std::byte* values = product.weights.values + panel * panel_bytes;
        PanelPrefetcher prefetcher(values + panel_bytes, panel_bytes,
                                   steps * divide_up(task.end_row - task.first_row, kRows));
        for (std::size_t first = task.first_row; first < task.end_row; first += kRows) {
          const std::size_t rows = overlap(first, kRows, task.end_row);
          multiply_block<AmxType::int8, AmxType::int8>(
              amx, rows_operand(product.rows + first * product.depth), panel_operand(values + Int8::kStartBytes), steps,
              sums, sizeof sums[0], [&](std::size_t step) HWY_ATTR {
                prefetcher.step();
                product.epilogue.prefetch(panel, first + step * slice, overlap(step * slice, slice, rows));
                finish_last(step * slice, slice);
              });
          last = {panel, first, rows};
        }
      }
    });
    finish_last(0, kRows);
  }
};

// AMX has no 16-bit product, so each side is split into an unsigned low byte and a signed high one. The four products
// add up, modulo 2^32, to the sum that the vector kernels form.
template <typename Format>
struct AmxShortMultiplier {
  using Sum = std::int32_t;
  static constexpr std::size_t kRows = kAmxRows;
  static constexpr std::size_t kBlockBytes = kAmxBlockBytes;
  static constexpr std::size_t row_bytes(std::size_t depth) { return 2 * depth; }

  static float quantise_row(const Product<Sum>& product, std::size_t row, const float* x, float* work) {
    auto* shorts = reinterpret_cast<std::byte*>(work + product.depth);
    const float scale = Int16::quantise_row(x, product.weights.inputs, shorts, work);
    std::byte* to = product.rows + row / kRows * kRows * row_bytes(product.depth) + row % kRows * kAmxRowBytes;
    for (std::size_t i = 0; i < product.depth; i += kChunk, shorts += 2 * kChunk, to += 2 * kLeftTileBytes) {
      for (std::size_t at = 0; at < kChunk; at += kVectorBytes) split(shorts + at, kChunk, to + at, kLeftTileBytes);
    }
    return scale;
  }

  static void run(const Product<Sum>& product, ProductTask task, Scratch& scratch) {
    const std::size_t steps = product.depth / kChunk;
    const std::size_t panel_bytes = Format::panel_bytes(product.depth);
    const std::size_t half_bytes = 2 * kRightTileBytes * steps;
    auto* halves = scratch.get<std::byte>(2 * half_bytes);
    alignas(kCacheLine) Sum parts[2 * kRows][2][kLanes];
    alignas(kCacheLine) Sum sums[kRows][kPanelColumns];
    with_amx(product.kernels, [&](auto& amx) HWY_ATTR {
      for (std::size_t panel = task.first_panel; panel < task.end_panel; ++panel) {
        const std::byte* values = product.weights.values + panel * panel_bytes;
        split_panel(values, product.depth, halves, half_bytes);
        PanelPrefetcher prefetcher(values + panel_bytes, panel_bytes,
                                   2 * steps * divide_up(task.end_row - task.first_row, kRows));
        for (std::size_t first = task.first_row; first < task.end_row; first += kRows) {
          const std::size_t rows = overlap(first, kRows, task.end_row);
          product.epilogue.prefetch(panel, first, rows);
          for (std::size_t half = 0; half < 2; ++half) {
            multiply_block<AmxType::uint8, AmxType::int8>(
                amx, rows_operand(product.rows + first * row_bytes(product.depth)),
                {halves + half * half_bytes, kVectorBytes, kRightTileBytes, 2 * kRightTileBytes}, steps, parts,
                sizeof parts[0], [&](std::size_t) HWY_ATTR { prefetcher.step(); });
            for (std::size_t r = 0; r < rows; ++r) {
              const IntVector high = hn::ShiftLeft<8>(hn::Load(di, parts[kRows + r][1]));
              const IntVector middle = hn::Add(hn::Load(di, parts[r][1]), hn::Load(di, parts[kRows + r][0]));
              const IntVector whole = hn::Add(hn::ShiftLeft<8>(hn::Add(high, middle)), hn::Load(di, parts[r][0]));
              hn::Store(whole, di, &sums[r][half * kLanes]);
            }
          }
          product.epilogue.apply(sums[0], panel, first, rows);
        }
      }
    });
  }

 private:
  static constexpr std::size_t kRightTileBytes = kAmxRows * kVectorBytes;

  // The low bytes of two vectors, then their high bytes. Joining each input with the one half a chunk later, on both
  // sides, takes no shuffle.
  static HWY_INLINE void split(const std::byte* from, std::size_t to_later, std::byte* low, std::size_t to_high) {
    const hn::RebindToUnsigned<Shorts> tag;
    const auto early = load_as(tag, from);
    const auto later = load_as(tag, from + to_later);
    hn::Store(hn::OrAnd(hn::ShiftLeft<8>(later), early, hn::Set(tag, 0x00FF)), tag,
              reinterpret_cast<std::uint16_t*>(low));
    hn::Store(hn::OrAnd(hn::ShiftRight<8>(early), later, hn::Set(tag, 0xFF00)), tag,
              reinterpret_cast<std::uint16_t*>(low + to_high));
  }

  // For each of a panel's two vectors, a tile of low bytes and one of high bytes for each chunk.
  static HWY_NOINLINE void split_panel(const std::byte* panel, std::size_t depth, std::byte* to,
                                       std::size_t half_bytes) {
    constexpr std::size_t kChunkBytes = Int16::panel_bytes(kChunk);
    [[maybe_unused]] alignas(kCacheLine) std::byte widened[kChunkBytes];
    for (std::size_t first = 0; first < depth; first += kChunk, to += 2 * kRightTileBytes) {
      const std::byte* chunk = panel + Format::panel_bytes(first);
      if constexpr (kIsGrouped<Format>) Format::widen(std::exchange(chunk, widened), kChunk, widened);
      for (std::size_t i = 0; i < 2 * kAmxRows; ++i) {
        split(chunk + i * kVectorBytes, kChunkBytes / 2, to + i % 2 * half_bytes + i / 2 * kVectorBytes,
              kRightTileBytes);
      }
    }
  }
};

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
