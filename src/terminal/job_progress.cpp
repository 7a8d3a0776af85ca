#include "terminal/job_progress.h"

#include <unistd.h>

#include <cmath>

#include "reports/text.h"

namespace ommat {

std::string format_seconds(double seconds) {
  if (seconds < 9.95) return fmt::format("{:.1f} s", seconds);
  if (seconds < 90) return fmt::format("{:.0f} s", seconds);
  const std::int64_t minutes = std::llround(seconds / 60);
  if (minutes < 60) return fmt::format("{} min", minutes);
  if (minutes < 48 * 60) return fmt::format("{} h {:02} min", minutes / 60, minutes % 60);
  return fmt::format("{:.1f} days", seconds / 86400);
}

void note_skipped(const Source::Skipped& skipped) {
  for (const std::string& note : skipped.notes()) print_note(note);
}

void JobBar::warn_of_stall(Duration silence) {
  line_.clear();
  print_note(fmt::format("warning: no answer has come for {}; still waiting",
                         format_seconds(std::chrono::duration<double>(silence).count())));
}

void JobBar::update(const JobProgress& progress) {
  constexpr std::size_t kCells = 16;
  const JobCounts& counts = progress.counts;
  if (counts.pending() == 0) return line_.clear();
  if (progress.stalled_for) warn_of_stall(*progress.stalled_for);

  std::string text = fmt::format("{} of {}", with_commas(counts.finished()), with_commas(counts.items));
  if (counts.failed > 0) text += fmt::format("  {} failed", with_commas(counts.failed));
  if (progress.finished_now > 0) {
    const double each =
        std::chrono::duration<double>(progress.elapsed).count() / static_cast<double>(progress.finished_now);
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
