#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "base/units.h"
#include "kernels/matrix.h"

namespace ommat {

inline constexpr std::size_t kCacheLine = 64;

// Zeroed memory from the system, which becomes resident only as it is touched.
class Mapping {
 public:
  // Huge pages spare the address translation of memory that is all read again and again.
  enum class Pages { small, huge };

  Mapping() = default;
  Mapping(std::size_t bytes, Pages pages);

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::shared_ptr<void> owner_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

// Hands out zeroed, aligned memory that lives as long as it does. Weights lie end to end in it.
class Arena {
 public:
  template <typename T>
  T* take(std::size_t count) {
    return reinterpret_cast<T*>(take_bytes(count * sizeof(T)));
  }

  // The start of each huge page that has been taken since the last call, and of a few that will be next. The system
  // zeroes a page when it is first touched, which threads do best each on a page of its own.
  std::vector<std::byte*> untouched_pages();

 private:
  std::byte* take_bytes(std::size_t bytes);

  std::vector<Mapping> blocks_;
  std::size_t used_ = 0;
  std::size_t touched_ = 0;
};

// Aligned working memory. It only grows, so a steady workload allocates nothing; growing loses the contents.
class Scratch {
 public:
  template <typename T>
  T* get(std::size_t count) {
    if (count * sizeof(T) > memory_.size()) grow(count * sizeof(T));
    return reinterpret_cast<T*>(memory_.data());
  }

  Matrix matrix(std::size_t rows, std::size_t cols) { return {get<float>(rows * cols), rows, cols}; }

  // Rows an odd number of cache lines apart, so that a column does not crowd into a few cache sets.
  Matrix padded_matrix(std::size_t rows, std::size_t cols) {
    constexpr std::size_t kLine = kCacheLine / sizeof(float);
    return matrix(rows, round_up(cols, kLine) | kLine).col_range(0, cols);
  }

 private:
  void grow(std::size_t bytes);

  Mapping memory_;
};

}  // namespace ommat
