#pragma once

#include <unistd.h>

#include <memory>
#include <tuple>
#include <utility>

namespace ommat {

// Owns what has threads or locks. In a forked child it is empty, and the parent's object is never touched.
template <typename Object>
class ProcessOwned {
 public:
  ProcessOwned() = default;
  ProcessOwned(const ProcessOwned&) = delete;
  ProcessOwned& operator=(const ProcessOwned&) = delete;
  ~ProcessOwned() { reset(); }

  [[nodiscard]] Object* get() const { return process_ == getpid() ? object_.get() : nullptr; }

  Object* reset(std::unique_ptr<Object> object = nullptr) {
    if (process_ != getpid()) std::ignore = object_.release();
    process_ = getpid();
    object_ = std::move(object);
    return object_.get();
  }

 private:
  std::unique_ptr<Object> object_;
  pid_t process_ = 0;
};

}  // namespace ommat
