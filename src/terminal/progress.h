#pragma once

#include <functional>
#include <string>

#include "hub/hub.h"
#include "journal/runner.h"
#include "terminal/terminal.h"

namespace ommat {

// "45 s", "12 min", "3 h 05 min", "2.5 days".
std::string format_seconds(double seconds);

// For HubOptions::on_progress: a bar on a terminal, and everywhere one line for each large file.
std::function<void(const DownloadProgress&)> download_bar();

// A bar for work that goes through several stages, on a terminal only.
class StageBar {
 public:
  void update(std::string_view stage, std::uint64_t done, std::uint64_t total);
  void clear() { line_.clear(); }

 private:
  StatusLine line_;
};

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
