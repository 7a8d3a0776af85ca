#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace ommat {

// A program whose standard input is a socket to this process, and which is killed with this object. It gets none of
// the environment's keys, and not the terminal's Ctrl-C.
class ChildProcess {
 public:
  // The first argument is the program's path.
  explicit ChildProcess(std::vector<std::string> arguments);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Each moves as many bytes as it can once it can move any, and none after `wait`. Nothing if the child has gone.
  [[nodiscard]] std::optional<std::size_t> send(ByteView bytes, std::chrono::milliseconds wait) const;
  [[nodiscard]] std::optional<std::size_t> receive(std::span<std::uint8_t> into, std::chrono::milliseconds wait) const;

 private:
  [[nodiscard]] bool is_ready(short event, std::chrono::milliseconds wait) const;

  int socket_ = -1;
  pid_t id_ = 0;
};

}  // namespace ommat
