#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "label/stored_job.h"
#include "review/sheet.h"

namespace ommat {

// The frames of one video, or of one camera in one episode.
struct FrameTrack {
  std::string name;
  std::vector<std::int64_t> positions;  // in the order of time
};

// A job's items and answers in memory, by their positions in its journal.
class JobAnswers {
 public:
  struct Item {
    std::string id;
    bool is_finished = false;
    std::optional<double> timestamp;  // of a frame
  };

  // `label_column` is the source table's column of labels; see GivenLabels.
  JobAnswers(const StoredLabelJob& job, const std::optional<std::string>& label_column, const std::stop_token& stop);
  JobAnswers(const JobAnswers&) = delete;
  JobAnswers& operator=(const JobAnswers&) = delete;

  // These never change, so any thread may read them.
  [[nodiscard]] const Item& item(std::int64_t position) const { return items_.at(static_cast<std::size_t>(position)); }
  [[nodiscard]] std::int64_t size() const { return std::ssize(items_); }
  [[nodiscard]] std::size_t pending() const { return pending_; }
  [[nodiscard]] std::optional<std::int64_t> position_of(std::string_view id) const;
  [[nodiscard]] const std::vector<FrameTrack>& tracks() const { return tracks_; }
  // What users should know of what was read.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

  [[nodiscard]] Sheet& sheet(std::size_t prompt) { return sheets_.at(prompt); }
  [[nodiscard]] const Sheet& sheet(std::size_t prompt) const { return sheets_.at(prompt); }
  [[nodiscard]] std::size_t prompts() const { return sheets_.size(); }

  // Gives the item's rows the checks that the journal has now. Returns how many of those no longer hold.
  std::size_t read_checks(const Labeller& labeller, const JobItem& item, CheckReader& reader);

 private:
  void read_result(const JobItem& item, const ItemResult& result, CheckReader& reader);

  std::vector<Item> items_;
  std::size_t pending_ = 0;
  std::unordered_map<std::string_view, std::int64_t> positions_;
  std::vector<Sheet> sheets_;
  std::vector<FrameTrack> tracks_;
  std::vector<std::string> notes_;
};

}  // namespace ommat
