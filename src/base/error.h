#pragma once

#include <fmt/format.h>
#include <stdexcept>
#include <string>
#include <utility>

namespace ommat {

// Who must act on an error. The command line turns this into an exit code.
enum class Fault {
  bad_input,         // the caller must change something: a file, an option, a model's name
  context_exceeded,  // bad input of one kind: more tokens than the model or its KV memory holds
  failure,           // the same call may work later or elsewhere: the network, the disk
  overloaded,        // a failure of one kind: no room now, so wait and try again
  cancelled,
};

// The message names the thing, the cause and the next step, and is shown to users as it is.
class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}

  [[nodiscard]] Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

template <typename... Args>
[[nodiscard]] Error bad_input(fmt::format_string<Args...> message, Args&&... args) {
  return {Fault::bad_input, fmt::format(message, std::forward<Args>(args)...)};
}

template <typename... Args>
[[nodiscard]] Error failure(fmt::format_string<Args...> message, Args&&... args) {
  return {Fault::failure, fmt::format(message, std::forward<Args>(args)...)};
}

[[nodiscard]] inline Error cancelled() { return {Fault::cancelled, "interrupted"}; }

// Whatever else was thrown counts as a failure.
[[nodiscard]] inline Error as_error(const std::exception& thrown) {
  if (const auto* error = dynamic_cast<const Error*>(&thrown)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&thrown) != nullptr) {
    return {Fault::failure, "out of memory; close other programs, or use a smaller model or picture"};
  }
  return {Fault::failure, thrown.what()};
}

}  // namespace ommat
