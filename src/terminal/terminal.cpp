#include "terminal/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace ommat {
namespace {

void write_error_stream(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

std::size_t terminal_columns() {
  winsize window{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
}

}  // namespace

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw failure("cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

void print_note(std::string_view text) { write_error_stream(fmt::format("ommat: {}\n", text)); }

StatusLine::StatusLine() : on_terminal_(isatty(STDERR_FILENO) == 1) {}

void StatusLine::show(std::string_view text) {
  if (!on_terminal_) return;
  write_error_stream(fmt::format("\r{}\x1B[K", text.substr(0, terminal_columns() - 1)));
  shown_ = true;
}

void StatusLine::clear() {
  if (std::exchange(shown_, false)) write_error_stream("\r\x1B[K");
}

bool StatusLine::is_due() {
  const Instant now = Clock::now();
  if (now - last_due_ < std::chrono::milliseconds(100)) return false;
  last_due_ = now;
  return true;
}

}  // namespace ommat
