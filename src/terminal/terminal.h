#pragma once

#include <string_view>

#include "base/time.h"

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

  // True at most ten times a second, for callers that could redraw far more often.
  [[nodiscard]] bool is_due();

 private:
  bool on_terminal_;
  bool shown_ = false;
  Instant last_due_;
};

}  // namespace ommat
