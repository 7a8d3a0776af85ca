#include "terminal/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/error.h"
#include "base/units.h"

namespace ommat {
namespace {

constexpr std::uint64_t kLargeFile = 16 * kMiB;
constexpr std::size_t kBarCells = 20;
constexpr auto kRedrawEvery = std::chrono::milliseconds(100);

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

void DownloadBar::update(const DownloadProgress& progress) {
  const Instant now = Clock::now();
  if (progress.file != file_) {
    file_ = progress.file;
    resumed_at_ = progress.done;
    started_ = now;
    line_.clear();
    if (progress.total >= kLargeFile)
      print_note(fmt::format("downloading {} ({})", file_, format_size(progress.total)));
  }
  if (progress.done >= progress.total) return line_.clear();
  if (now - drawn_ < kRedrawEvery) return;
  drawn_ = now;

  std::string text =
      fmt::format("[{:<{}}] {:3}%  {} of {}", std::string(kBarCells * progress.done / progress.total, '#'), kBarCells,
                  100 * progress.done / progress.total, format_size(progress.done), format_size(progress.total));
  const double seconds = std::chrono::duration<double>(now - started_).count();
  if (seconds > 1 && progress.done > resumed_at_) {
    const double rate = static_cast<double>(progress.done - resumed_at_) / seconds;
    const auto left = static_cast<std::uint64_t>(static_cast<double>(progress.total - progress.done) / rate);
    text += fmt::format("  {}/s  {}:{:02} left", format_size(static_cast<std::uint64_t>(rate)), left / 60, left % 60);
  }
  line_.show(text);
}

}  // namespace ommat
