#pragma once

#include <fmt/format.h>

#include <chrono>
#include <cstdint>
#include <string_view>

#include "terminal/terminal.h"

namespace ommat {

// An export's progress, on a terminal only.
class ExportBar {
 public:
  void update(std::string_view stage, std::int64_t done, std::int64_t total) {
    const auto now = std::chrono::steady_clock::now();
    if (now - shown_ < std::chrono::milliseconds(100)) return;
    shown_ = now;
    line_.show(fmt::format("{}{}: {} of {}",
                           progress_bar(20, static_cast<std::uint64_t>(done), static_cast<std::uint64_t>(total)), stage,
                           done, total));
  }

  void clear() { line_.clear(); }

 private:
  StatusLine line_;
  std::chrono::steady_clock::time_point shown_;
};

}  // namespace ommat
