#include "terminal/progress.h"

#include <unistd.h>

#include <cmath>
#include <memory>

#include "base/units.h"
#include "reports/text.h"

namespace ommat {
namespace {

constexpr std::uint64_t kLargeFile = 16 * kMiB;
constexpr std::size_t kBarCells = 20;

// "[##      ]  25%  ".
std::string progress_bar(std::size_t cells, std::uint64_t done, std::uint64_t total) {
  return fmt::format("[{:<{}}] {:3}%  ", std::string(cells * done / total, '#'), cells, 100 * done / total);
}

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
    if (!line_.is_due()) return;

    std::string text = progress_bar(kBarCells, progress.done, progress.total) +
                       fmt::format("{} of {}", format_size(progress.done), format_size(progress.total));
    const double seconds = seconds_in(now - started_);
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
};

}  // namespace

std::string format_seconds(double seconds) {
  if (seconds < 9.95) return fmt::format("{:.1f} s", seconds);
  if (seconds < 90) return fmt::format("{:.0f} s", seconds);
  const std::int64_t minutes = std::llround(seconds / 60);
  if (minutes < 60) return fmt::format("{} min", minutes);
  if (minutes < 48 * 60) return fmt::format("{} h {:02} min", minutes / 60, minutes % 60);
  return fmt::format("{:.1f} days", seconds / 86400);
}

std::function<void(const DownloadProgress&)> download_bar() {
  return std::bind_front(&DownloadBar::update, std::make_shared<DownloadBar>());
}

void StageBar::update(std::string_view stage, std::uint64_t done, std::uint64_t total) {
  if (line_.is_due())
    line_.show(fmt::format("{}{}: {} of {}", progress_bar(kBarCells, done, total), stage, done, total));
}

void JobBar::warn_of_stall(Duration silence) {
  line_.clear();
  print_note(fmt::format("warning: no answer has come for {}; still waiting", format_seconds(seconds_in(silence))));
}

void JobBar::update(const JobProgress& progress) {
  constexpr std::size_t kCells = 16;
  const JobCounts& counts = progress.counts;
  if (counts.pending() == 0) return line_.clear();
  if (progress.stalled_for) warn_of_stall(*progress.stalled_for);

  std::string text = fmt::format("{} of {}", with_commas(counts.finished()), with_commas(counts.items));
  if (counts.failed > 0) text += fmt::format("  {} failed", with_commas(counts.failed));
  if (progress.finished_now > 0) {
    const double each = seconds_in(progress.elapsed) / static_cast<double>(progress.finished_now);
    text += each > 1 ? fmt::format("  {:.1f} s each", each) : fmt::format("  {:.1f}/s", 1 / each);
    text += fmt::format("  {} left", format_seconds(each * static_cast<double>(counts.pending())));
  }
  line_.show(progress_bar(kCells, counts.finished(), counts.items) + text);
  if (progress.elapsed - logged_ >= std::chrono::minutes(1)) {
    logged_ = progress.elapsed;
    if (isatty(STDERR_FILENO) != 1) print_note(text);
  }
}

}  // namespace ommat
