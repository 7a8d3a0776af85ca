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

// The sizes that suit the CPUs with AMX, whose cores have caches of 48 KiB and 2 MiB.
struct AmxMultiplier {
  using Sum = std::int32_t;
  static constexpr std::size_t kBlockBytes = 768 * kKiB;
  // Nothing prefetches a task's first panel, and that stall is long beside AMX's products.
  static constexpr std::size_t kTasksPerThread = 2;

  // For weights that each block of rows reads again.
  static constexpr Caching caching_for(std::size_t bytes) {
    return bytes <= 32 * kKiB ? Caching::kept : Caching::streamed;
  }
};

// Brings the next weights into the second-level cache, a share at each step.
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

struct AmxByteMultiplier : AmxMultiplier {
  static constexpr std::size_t kRows = 2 * kAmxRows;
  static constexpr std::size_t row_bytes(std::size_t depth) { return depth; }

  static float quantise_row(const Product<Sum>& product, std::size_t row, const float* x, float* work) {
    std::byte* to = product.rows + row / kRows * kRows * product.depth + row % kRows * kAmxRowBytes;
    return Int8::quantise_row(x, product.weights.inputs, to, work, 0, 2 * kLeftTileBytes);
  }

  // A block's epilogue runs in slices between the next block's steps, so that the tile unit does not wait for it.
  static void run(const Product<Sum>& product, ProductTask task, Scratch&) {
    const std::size_t steps = product.depth / kChunk;
    const std::size_t slice = divide_up(kRows, steps);
    const std::size_t panel_bytes = Int8::panel_bytes(product.depth);
    const Caching panel_caching = caching_for(panel_bytes);
    BlockSums<Sum> sums;
    struct {
      std::size_t panel = 0, first = 0, rows = 0;
    } last;
    const auto finish_last = [&](std::size_t from, std::size_t most) HWY_ATTR {
      if (from >= last.rows) return;
      product.epilogue.apply(sums.at[from], last.panel, last.first + from, overlap(from, most, last.rows));
    };
    with_amx(product.kernels, [&]<typename Unit>(Unit& amx) HWY_ATTR {
      BlockMultiplier<AmxType::int8, AmxType::int8, Unit> multiplier(amx);
      for (std::size_t panel = task.first_panel; panel < task.end_panel; ++panel) {
        const std::byte* values = product.weights.values + panel * panel_bytes;
        PanelPrefetcher prefetcher(values + panel_bytes, panel_bytes,
                                   steps * divide_up(task.end_row - task.first_row, kRows));
        for (std::size_t first = task.first_row; first < task.end_row; first += kRows) {
          const std::size_t rows = overlap(first, kRows, task.end_row);
          multiplier.multiply(rows_operand(product.rows + first * product.depth, Caching::streamed, rows > kAmxRows),
                              panel_operand(values + Int8::kStartBytes, panel_caching), steps, Start::from_zero, sums,
                              [&](std::size_t step) HWY_ATTR {
                                prefetcher.step();
                                product.epilogue.prefetch(panel, first + step * slice,
                                                          overlap(step * slice, slice, rows));
                                finish_last(step * slice, slice);
                              });
          last = {panel, first, rows};
        }
      }
      multiplier.flush();
    });
    finish_last(0, kRows);
  }
};

// AMX has no 16-bit product, so each side is split into an unsigned low byte and a signed high one. The four products
// add up, modulo 2^32, to the sum that the vector kernels form.
template <typename Format>
struct AmxShortMultiplier : AmxMultiplier {
  static constexpr std::size_t kRows = kAmxRows;
  static constexpr std::size_t row_bytes(std::size_t depth) { return 2 * depth; }

  static float quantise_row(const Product<Sum>& product, std::size_t row, const float* x, float* work) {
    auto* shorts = reinterpret_cast<std::byte*>(work + product.depth);
    const float scale = Int16::quantise_row(x, product.weights.inputs, shorts, work);
    std::byte* to = product.rows + row / kRows * kRows * row_bytes(product.depth) + row % kRows * kAmxRowBytes;
    for (std::size_t i = 0; i < product.depth; i += kChunk, shorts += 2 * kChunk, to += 2 * kLeftTileBytes) {
      for (std::size_t at = 0; at < kChunk; at += kVectorBytes) {
        split(load_as(ds, shorts + at), load_as(ds, shorts + at + kChunk), to + at, kLeftTileBytes);
      }
    }
    return scale;
  }

  // Takes a strip of outputs at a time, one vector wide, whose split weights fit the first-level cache. The last block
  // of rows replaces each chunk that it has read with the next strip's.
  static void run(const Product<Sum>& product, ProductTask task, Scratch& scratch) {
    const std::size_t steps = product.depth / kChunk;
    const std::size_t panel_bytes = Format::panel_bytes(product.depth);
    const std::size_t strip_bytes = 2 * kRightTileBytes * steps;
    const std::size_t blocks = divide_up(task.end_row - task.first_row, kRows);
    auto* tiles = scratch.get<std::byte>(strip_bytes + blocks * kRows * kPanelColumns * sizeof(Sum));
    const AmxOperand weights{tiles, kVectorBytes, kRightTileBytes, 2 * kRightTileBytes, caching_for(strip_bytes)};
    const auto split_step = [&](std::size_t strip, std::size_t step) HWY_ATTR {
      if (strip == 2 * task.end_panel) return;
      split_chunk(product.weights.values + strip / 2 * panel_bytes + Format::panel_bytes(step * kChunk), strip % 2,
                  tiles + step * weights.step_stride);
    };
    BlockSums<Sum> parts;
    struct Block {
      std::size_t strip = 0, first = 0, rows = 0;
    } last;
    const auto finish_last = [&]() HWY_ATTR {
      if (last.rows == 0) return;
      Sum* sums = reinterpret_cast<Sum*>(tiles + strip_bytes) + (last.first - task.first_row) * kPanelColumns;
      join(parts, sums + last.strip % 2 * kLanes);
      if (last.strip % 2 == 1) product.epilogue.apply(sums, last.strip / 2, last.first, last.rows);
    };
    const std::size_t finishing_step = std::min<std::size_t>(2, steps - 1);  // by then, the stores have landed
    for (std::size_t step = 0; step < steps; ++step) split_step(2 * task.first_panel, step);
    with_amx(product.kernels, [&]<typename Unit>(Unit& amx) HWY_ATTR {
      BlockMultiplier<AmxType::uint8, AmxType::int8, Unit> multiplier(amx);
      for (std::size_t strip = 2 * task.first_panel; strip < 2 * task.end_panel; ++strip) {
        // A panel's two strips are interleaved, so all of it is due before the strip in front of it ends.
        PanelPrefetcher prefetcher(product.weights.values + (strip + 3) * (panel_bytes / 2), panel_bytes / 2,
                                   steps * blocks);
        for (std::size_t first = task.first_row; first < task.end_row; first += kRows) {
          const Block block{strip, first, overlap(first, kRows, task.end_row)};
          const bool is_last = first + kRows >= task.end_row;
          multiplier.multiply(rows_operand(product.rows + first * row_bytes(product.depth), Caching::streamed), weights,
                              steps, Start::from_zero, parts, [&](std::size_t step) HWY_ATTR {
                                prefetcher.step();
                                if (strip % 2 == 1 && step < block.rows)
                                  product.epilogue.prefetch(strip / 2, first + step, 1);
                                if (step == finishing_step) finish_last();
                                if (is_last) split_step(strip + 1, step);
                              });
          last = block;
        }
      }
      multiplier.flush();
    });
    finish_last();
  }

 private:
  static constexpr std::size_t kRightTileBytes = kAmxRows * kVectorBytes;

  // The low bytes of two vectors, then their high bytes. Joining each input with the one half a chunk later, on both
  // sides, takes no shuffle.
  static HWY_INLINE void split(ShortVector early, ShortVector later, std::byte* low, std::size_t to_high) {
    const hn::RebindToUnsigned<Shorts> tag;
    const auto first = hn::BitCast(tag, early);
    const auto second = hn::BitCast(tag, later);
    hn::Store(hn::OrAnd(hn::ShiftLeft<8>(second), first, hn::Set(tag, 0x00FF)), tag,
              reinterpret_cast<std::uint16_t*>(low));
    hn::Store(hn::OrAnd(hn::ShiftRight<8>(first), second, hn::Set(tag, 0xFF00)), tag,
              reinterpret_cast<std::uint16_t*>(low + to_high));
  }

  // A tile of low bytes and one of high bytes, for one of a chunk's two vectors of outputs.
  static HWY_NOINLINE void split_chunk(const std::byte* chunk, std::size_t half, std::byte* to) {
    const auto early = Format::vectors_of(chunk, half);
    const auto later = Format::vectors_of(chunk + Format::panel_bytes(kChunk / 2), half);
    OMMAT_UNROLL for (std::size_t step = 0; step < kAmxRows; ++step) {
      split(early(step), later(step), to + step * kVectorBytes, kRightTileBytes);
    }
  }

  // The sums of whole values, from those of their bytes.
  static HWY_INLINE void join(const BlockSums<Sum>& parts, Sum* to) {
    for (std::size_t r = 0; r < kRows; ++r) {
      const Sum* low = parts.at[r];
      const Sum* high = parts.at[kRows + r];
      const IntVector middle = hn::Add(hn::Load(di, low + kLanes), hn::Load(di, high));
      const IntVector upper = hn::Add(hn::ShiftLeft<8>(hn::Load(di, high + kLanes)), middle);
      hn::Store(hn::Add(hn::ShiftLeft<8>(upper), hn::Load(di, low)), di, to + r * kPanelColumns);
    }
  }
};

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
