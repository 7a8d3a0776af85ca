#pragma once

#include <string>
#include <string_view>

#include "base/time.h"
#include "hub/hub.h"

namespace ommat {

// Writes to standard output at once, and throws if that fails.
void print_result(std::string_view text);

// One line on standard error.
void print_note(std::string_view text);

// A line on standard error that is rewritten in place, and only on a terminal.
class StatusLine {
 public:
  StatusLine();
  ~StatusLine() { clear(); }
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;

  void show(std::string_view text);
  void clear();

 private:
  bool on_terminal_;
  bool shown_ = false;
};

// A bar on a terminal, and everywhere one line for each large file.
class DownloadBar {
 public:
  void update(const DownloadProgress& progress);

 private:
  StatusLine line_;
  std::string file_;
  std::uint64_t resumed_at_ = 0;
  Instant started_;
  Instant drawn_;
};

}  // namespace ommat
