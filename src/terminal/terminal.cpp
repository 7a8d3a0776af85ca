#include "terminal/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/error.h"
#include "base/time.h"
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

// A bar on a terminal, and everywhere one line for each large file.
class DownloadBar {
 public:
  void update(const DownloadProgress& progress) {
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

    std::string text = progress_bar(kBarCells, progress.done, progress.total) +
                       fmt::format("{} of {}", format_size(progress.done), format_size(progress.total));
    const double seconds = std::chrono::duration<double>(now - started_).count();
    if (seconds > 1 && progress.done > resumed_at_) {
      const double rate = static_cast<double>(progress.done - resumed_at_) / seconds;
      const auto left = static_cast<std::uint64_t>(static_cast<double>(progress.total - progress.done) / rate);
      text += fmt::format("  {}/s  {}:{:02} left", format_size(static_cast<std::uint64_t>(rate)), left / 60, left % 60);
    }
    line_.show(text);
  }

 private:
  StatusLine line_;
  std::string file_;
  std::uint64_t resumed_at_ = 0;
  Instant started_;
  Instant drawn_;
};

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

std::string progress_bar(std::size_t cells, std::uint64_t done, std::uint64_t total) {
  return fmt::format("[{:<{}}] {:3}%  ", std::string(cells * done / total, '#'), cells, 100 * done / total);
}

std::unique_ptr<Backend> open_with_progress(const ModelOptions& model, BackendOptions options,
                                            const std::stop_token& stop) {
  DownloadBar bar;
  options.on_download = [&bar](const DownloadProgress& progress) { bar.update(progress); };
  if (!options.upstream.on_note) options.upstream.on_note = print_note;
  return open_backend(model, std::move(options), stop);
}

std::unique_ptr<Embedder> open_embedder_with_progress(const ModelOptions& model, const std::stop_token& stop,
                                                      FirstTower first) {
  DownloadBar bar;
  return open_embedder(model, [&bar](const DownloadProgress& progress) { bar.update(progress); }, stop, first);
}

}  // namespace ommat
