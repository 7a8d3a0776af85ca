#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "base/events.h"
#include "base/image.h"
#include "base/units.h"
#include "policy/pass_rates.h"

namespace ommat {

inline constexpr std::size_t kMaxReportRows = 100'000;
inline constexpr std::size_t kMaxReportRowBytes = 48 * kMiB;
inline constexpr std::size_t kMaxReportTextBytes = 2'000;
inline constexpr int kMaxThumbnailSide = 640;
inline constexpr std::array<std::string_view, 3> kOutcomeNames = {"passed", "wrong", "error"};  // by Outcome

struct ReportQuestion {
  std::string prompt;                // shown only where there are several
  std::vector<std::string> choices;  // in the order of its answers' probabilities
};

struct ReportHeading {
  std::string source;                                         // a path or a URL, of which only the end is shown
  std::vector<std::pair<std::string, std::string>> settings;  // such as {"Model", ...} and {"Prompt", ...}
  std::vector<ReportQuestion> questions;                      // one at least
  bool are_choices_named = false;                             // in the prompts
  std::size_t unfinished = 0;                                 // items that an interrupted job has yet to ask about
};

// An item's picture at any size, or one frame of its video. An item for which it throws an Error, or gives nothing,
// has no thumbnail. It is called on the writer's thread, in the page's order, a few thousand times at most.
using ThumbnailSource = std::function<std::optional<Image>(std::uint64_t key)>;

struct PageAnswer {
  std::string text;
  std::optional<std::string> group;  // what it is filtered by, if not by its text
  std::optional<Outcome> outcome;
  std::size_t count = 1;
};

// What the runs of one question gave.
struct PageReply {
  std::vector<PageAnswer> answers;
  std::optional<ChoiceScores> choice_scores;
};

struct PageRow {
  std::uint64_t key = 0;
  int urgency = 0;          // the highest comes first, and among equals the least certain
  bool is_mistake = false;  // among equals the most certain comes first, since its expected value is the most suspect
  std::string id;
  std::vector<std::string_view> tags;  // page.js knows their colours
  std::string prompt;
  std::string expected;
  std::string scorer;
  std::vector<PageReply> replies;  // one for each of the heading's questions, or one with the item's error
};

struct PageFigure {
  std::string name;
  std::string value;
  std::string detail;
};

struct PageBar {
  std::string name;
  Rate rate;
  std::string count;
  bool filters = false;
};

struct PageChart {
  std::string title;
  std::string caption;
  std::string facet;  // "expected", "answer", "answer_2" and so on: what a click on a bar filters by its name
  std::vector<PageBar> bars;
  std::string prompt;  // where the job has several
};

struct PageMatrix {
  std::vector<std::string> expected;
  std::vector<std::string> answered;
  std::vector<std::vector<std::size_t>> counts;
};

// Everything above the rows.
struct PageOverview {
  std::string kind;
  std::string noun;  // for the rows, in the plural
  std::vector<std::string> notes;
  std::vector<std::string> assumed;  // what was skipped, scaled or assumed
  std::vector<PageFigure> figures;
  std::vector<PageChart> charts;  // those without a bar are left out
  PageMatrix matrix;
};

// The one page behind both reports. It keeps the rows that come first on it, within the limits above.
class ReportWriter {
 public:
  explicit ReportWriter(ReportHeading heading) : heading_(std::move(heading)) {}

  [[nodiscard]] const ReportHeading& heading() const { return heading_; }

  void add(const PageRow& row);
  void write(const std::filesystem::path& path, const PageOverview& overview, const ThumbnailSource& thumbnails,
             const std::stop_token& stop);

 private:
  using Rank = std::tuple<int, double, std::size_t>;

  struct Kept {
    Rank rank;
    std::uint64_t key = 0;
    std::string json;
  };

  ReportHeading heading_;
  std::vector<Kept> kept_;  // a heap, with the next row to drop on top
  std::optional<Rank> first_dropped_;
  std::size_t bytes_ = 0;
  std::size_t rows_ = 0;
};

// The probability of the likeliest choice.
double certainty_of(const ChoiceScores& choice_scores);

// The indices of the choices.
std::vector<std::size_t> likeliest_first(const std::vector<double>& probabilities);

// Certainties in five bands of equal width.
inline constexpr std::size_t kCertaintyBands = 5;
std::size_t certainty_band(const ChoiceScores& choice_scores);
std::string certainty_band_name(std::size_t band);

// For answers whose choices held less than kLowChoicesMass.
std::string low_mass_note(std::size_t answers, bool are_choices_named);

}  // namespace ommat
