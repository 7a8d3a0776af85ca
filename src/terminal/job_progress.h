#pragma once

#include <string>

#include "journal/runner.h"
#include "sources/source.h"
#include "terminal/terminal.h"

namespace ommat {

// "45 s", "12 min", "3 h 05 min", "2.5 days".
std::string format_seconds(double seconds);

// Prints how many files were skipped, if any.
void note_skipped(const Source::Skipped& skipped);

// A bar with the rate, the failures and the time left on a terminal; elsewhere, a line each minute.
class JobBar {
 public:
  void update(const JobProgress& progress);
  void warn_of_stall(Duration silence);  // update() does this too
  void clear() { line_.clear(); }

 private:
  StatusLine line_;
  Duration logged_{};
};

}  // namespace ommat
