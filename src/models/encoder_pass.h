#pragma once

#include <algorithm>
#include <coroutine>
#include <optional>
#include <utility>
#include <vector>

#include "base/units.h"
#include "kernels/compute.h"
#include "kernels/matrix.h"

namespace ommat {

// What a pass has to itself, so that several can run at once. Later passes reuse it, since fresh pages are slow to get.
struct EncoderWorkspace {
  explicit EncoderWorkspace(const KernelSet& kernels) : compute(1, kernels) {}

  Compute compute;  // a team: see Compute::for_each_team
  Scratch kept, narrow, wide;
};

// One tile on its way through a vision encoder, as a coroutine. It says `co_await kEndOfSlice` after each short slice
// of work, so that other work can go between.
class EncoderPass {
 public:
  struct promise_type {
    EncoderPass get_return_object() { return EncoderPass(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_value(ConstMatrix made) { rows = made; }
    void unhandled_exception() { throw; }

    std::optional<ConstMatrix> rows;
  };

  EncoderPass(EncoderPass&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~EncoderPass() {
    if (handle_) handle_.destroy();
  }

  // After the last slice, returns a row for each of the tile's tokens, valid until its workspace is next used.
  std::optional<ConstMatrix> advance() {
    handle_.resume();
    return handle_.promise().rows;
  }

 private:
  explicit EncoderPass(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

inline constexpr std::suspend_always kEndOfSlice;

inline constexpr std::size_t kSlicePatches = 1024;

// The patches that one slice takes through a layer's products.
struct Slice {
  std::size_t first = 0;
  std::size_t count = 0;

  [[nodiscard]] Matrix of(Matrix all) const { return all.row_range(first, count); }
};

// About equal, and each a whole number of runs of `together` patches.
inline std::vector<Slice> slices_of(std::size_t patches, std::size_t together = 1) {
  const std::size_t size = round_up(divide_up(patches, divide_up(patches, kSlicePatches)), together);
  std::vector<Slice> slices;
  for (std::size_t first = 0; first < patches; first += size)
    slices.push_back({first, std::min(size, patches - first)});
  return slices;
}

// How many heads a slice should take through attention, whose cost is the square of the patches.
constexpr std::size_t slice_heads(std::size_t patches) {
  return 1 + 16 * kSlicePatches * kSlicePatches / (patches * patches);
}

}  // namespace ommat
