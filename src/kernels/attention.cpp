#include "kernels/attention.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/formats-inl.h"
#include "kernels/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

inline constexpr std::size_t kRowsPerTask = 16 * kTileRows;

// A head's keys and values are packed as if they were the weights of two linear layers. Then a tile of queries goes
// through both, and its scores never leave the nearest caches.
template <typename Format>
class FullAttention {
 public:
  FullAttention(ConstMatrix qkv, std::size_t heads, Matrix out)
      : qkv_(qkv),
        out_(out),
        heads_(heads),
        head_size_(out.cols / heads),
        keys_{.columns = qkv.rows, .size = head_size_},
        values_{.columns = head_size_, .size = qkv.rows} {}

  void run(Compute& compute) {
    keys_.memory = compute.shared().get<std::byte>(heads_ * (keys_.head_bytes() + values_.head_bytes()));
    values_.memory = keys_.memory + heads_ * keys_.head_bytes();
    compute.for_each(2 * heads_, [&](std::size_t task, Scratch& scratch) HWY_ATTR {
      task % 2 == 0 ? pack_keys(task / 2) : pack_values(task / 2, scratch);
    });
    const std::size_t blocks = divide_up(qkv_.rows, kRowsPerTask);
    compute.for_each(heads_ * blocks, [&](std::size_t task, Scratch& scratch) HWY_ATTR {
      const std::size_t first = task % blocks * kRowsPerTask;
      for (std::size_t row = first; row < std::min(qkv_.rows, first + kRowsPerTask); row += kTileRows) {
        attend_tile(task / blocks, row, std::min(kTileRows, qkv_.rows - row), scratch);
      }
    });
  }

 private:
  // For each head: the scales of `columns` columns of `size` values, then their panels.
  struct Packed {
    std::size_t columns;
    std::size_t size;
    std::byte* memory = nullptr;

    [[nodiscard]] std::size_t panels() const { return divide_up(columns, kPanelColumns); }
    [[nodiscard]] std::size_t padded_columns() const { return panels() * kPanelColumns; }
    [[nodiscard]] std::size_t panel_bytes() const { return Format::panel_bytes(depth_of(size)); }
    [[nodiscard]] std::size_t scales_bytes() const { return round_up(padded_columns() * sizeof(float), kCacheLine); }
    [[nodiscard]] std::size_t head_bytes() const { return scales_bytes() + panels() * panel_bytes(); }
    [[nodiscard]] float* scales(std::size_t head) const {
      return reinterpret_cast<float*>(memory + head * head_bytes());
    }
    [[nodiscard]] std::byte* panel(std::size_t head, std::size_t index) const {
      return memory + head * head_bytes() + scales_bytes() + index * panel_bytes();
    }

    void pack(std::size_t head, std::size_t column, const float* values) const {
      std::byte* to = panel(head, column / kPanelColumns);
      if (column % kPanelColumns == 0 && column + kPanelColumns > columns) {
        std::memset(to, 0, panel_bytes());
        std::fill_n(scales(head) + column, kPanelColumns, 0.0F);
      }
      scales(head)[column] = Format::pack_column(values, size, to, column % kPanelColumns);
    }

    // Leaves each row of `sums` scaled but for its own row's scale.
    HWY_INLINE void multiply_by(std::size_t head, const std::byte* rounded, Matrix sums) const {
      TileProduct tile{rounded, row_bytes(), panel(head, 0), scales(head), depth_of(size), sums.data, sums.stride};
      for (std::size_t column = 0; column < columns; column += kPanelColumns) {
        multiply<Format>(sums.rows, tile);
        tile.panel += panel_bytes();
        tile.column_scales += kPanelColumns;
        tile.sums += kPanelColumns;
      }
    }

    [[nodiscard]] std::size_t row_bytes() const { return Format::row_bytes(depth_of(size)) + kCacheLine; }
  };

  enum Part { queries, keys, values };
  [[nodiscard]] const float* at(Part part, std::size_t head, std::size_t row) const {
    return qkv_.row(row) + part * (qkv_.cols / 3) + head * head_size_;
  }

  void pack_keys(std::size_t head) const {
    for (std::size_t row = 0; row < qkv_.rows; ++row) keys_.pack(head, row, at(keys, head, row));
  }

  void pack_values(std::size_t head, Scratch& scratch) const {
    const Matrix turned = scratch.matrix(head_size_, qkv_.rows + kCacheLine / sizeof(float));
    for (std::size_t row = 0; row < qkv_.rows; ++row) {
      const float* from = at(values, head, row);
      for (std::size_t c = 0; c < head_size_; ++c) turned.row(c)[row] = from[c];
    }
    for (std::size_t c = 0; c < head_size_; ++c) values_.pack(head, c, turned.row(c));
  }

  void attend_tile(std::size_t head, std::size_t first, std::size_t rows, Scratch& scratch) const {
    const std::size_t stride = std::max(keys_.padded_columns(), values_.padded_columns()) + kCacheLine / sizeof(float);
    const std::size_t sums_bytes = kTileRows * stride * sizeof(float);
    auto* memory = scratch.get<std::byte>(sums_bytes + kTileRows * std::max(keys_.row_bytes(), values_.row_bytes()));
    const Matrix sums{reinterpret_cast<float*>(memory), rows, stride};
    std::byte* rounded = memory + sums_bytes;
    float scales[kTileRows];

    for (std::size_t r = 0; r < rows; ++r) {
      scales[r] = Format::round_row(at(queries, head, first + r), head_size_, rounded + r * keys_.row_bytes());
    }
    keys_.multiply_by(head, rounded, sums);

    const float temperature = 1 / std::sqrt(static_cast<float>(head_size_));
    for (std::size_t r = 0; r < rows; ++r) {
      const float total = exponentiate<Format::kAccuracy>(sums.row(r), qkv_.rows, scales[r] * temperature);
      // No weight is above 1, so their squares sum to no more than they do.
      scales[r] =
          Format::round_row(sums.row(r), qkv_.rows, rounded + r * values_.row_bytes(), std::sqrt(total)) / total;
    }
    values_.multiply_by(head, rounded, sums);

    for (std::size_t r = 0; r < rows; ++r) {
      float* to = out_.row(first + r) + head * head_size_;
      for_each_vector(head_size_, [&](std::size_t i, std::size_t count) HWY_ATTR {
        store(hn::Mul(load(sums.row(r) + i, count), hn::Set(df, scales[r])), to + i, count);
      });
    }
  }

  const ConstMatrix qkv_;
  const Matrix out_;
  const std::size_t heads_;
  const std::size_t head_size_;
  Packed keys_;
  Packed values_;
};

void run_attention(Compute& compute, ConstMatrix qkv, std::size_t heads, Precision precision, Matrix out) {
  if (precision == Precision::f32) {
    FullAttention<F32>(qkv, heads, out).run(compute);
  } else {
    FullAttention<Int16>(qkv, heads, out).run(compute);
  }
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(run_attention);

void attend_all(Compute& compute, ConstMatrix qkv, std::size_t heads, Precision precision, Matrix out,
                std::size_t first_head, std::size_t most_heads) {
  const std::size_t head_size = out.cols / heads;
  const std::size_t count = std::min(most_heads, heads - first_head);
  qkv.data += first_head * head_size;
  HWY_DYNAMIC_DISPATCH(run_attention)(compute, qkv, count, precision,
                                      out.col_range(first_head * head_size, count * head_size));
}

}  // namespace ommat
#endif
