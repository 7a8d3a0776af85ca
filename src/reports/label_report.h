#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "base/events.h"
#include "base/image.h"

namespace ommat {

struct ReportHeading {
  std::string title;                                          // the source's name
  std::vector<std::pair<std::string, std::string>> settings;  // such as {"Model", ...} and {"Prompt", ...}
  std::vector<std::string> choices;                           // in the order of each row's probabilities
  std::size_t unfinished = 0;                                 // items that an interrupted job has yet to ask about
};

struct ReportRow {
  std::uint64_t key = 0;  // the caller's own number for the item, which the thumbnail callback gets back
  std::string id;
  std::string prompt;  // leave it empty where the heading has the only prompt
  std::string answer;
  FinishReason reason = FinishReason::stop;
  std::optional<std::string> error;
  std::optional<ChoiceScores> choice_scores;
};

// An item's picture at any size, or one frame of its video. An item for which it throws an Error, or gives nothing,
// goes without. It is called for a few thousand items at most, in the page's order, on the writer's thread.
using ThumbnailSource = std::function<std::optional<Image>(std::uint64_t key)>;

// The page about a label job. Memory is bounded: every row is counted, and only those most worth a look are kept.
class LabelReport {
 public:
  explicit LabelReport(ReportHeading heading);
  ~LabelReport();

  // In the source's order.
  void add(const ReportRow& row);

  // Once. The file is replaced whole. Stopping `stop` ends only the making of thumbnails: the page is still written.
  void write(const std::filesystem::path& path, const ThumbnailSource& thumbnails, const std::stop_token& stop);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ommat
