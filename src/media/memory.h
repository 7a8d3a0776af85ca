#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

namespace ommat {

template <auto release>
struct Releaser {
  void operator()(auto* object) const {
    if constexpr (requires { release(object); }) {
      release(object);
    } else {
      release(&object);  // FFmpeg's functions clear the pointer too
    }
  }
};

// An object of a C library, with the function that frees it.
template <typename T, auto release>
using Owned = std::unique_ptr<T, Releaser<release>>;

template <typename T>
T* allocated(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

// Zeros that take no memory until they are written, so a header that overstates the size costs nothing.
class LazyBuffer {
 public:
  explicit LazyBuffer(std::size_t bytes) : data_(allocated(std::calloc(bytes, 1))) {}

  [[nodiscard]] std::uint8_t* data() const { return static_cast<std::uint8_t*>(data_.get()); }

 private:
  Owned<void, std::free> data_;
};

}  // namespace ommat
