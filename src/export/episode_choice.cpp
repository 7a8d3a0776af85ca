#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base/ascii.h"
#include "export/formats.h"
#include "label/spans.h"
#include "label/table.h"
#include "lerobot/dataset.h"
#include "reports/text.h"

namespace ommat {
namespace {

// What a job says of one episode.
struct EpisodeAnswers {
  std::int64_t items = 0;
  std::map<Omission, std::int64_t> omissions;
  std::map<std::string, OutputRow> rows;  // by camera, for a job by episode
  std::vector<Subtask> subtasks;          // for a job by frame
};

// Whether it is an answer, its probability, who gave it, or a field of its schema.
bool is_answer_column(const LabelTable& table, std::string_view name) {
  constexpr std::array kOfItem{"id", "episode_index", "camera", "error"};
  if (name == table.path_column() || std::ranges::count(kOfItem, name) > 0) return false;
  const std::size_t underscore = name.rfind('_');
  if (underscore != name.npos && ascii::to_number(name.substr(underscore + 1))) name = name.substr(0, underscore);
  constexpr std::array kOfPrompt{"finish_reason", "probabilities", "choices_mass"};
  return std::ranges::count(kOfPrompt, name) == 0;
}

// An episode needs all its answers. Then each camera's must be selected, or in a job by frame any one frame's.
std::optional<Omission> omission_of(const EpisodeAnswers& episode, bool is_by_frame, std::size_t cameras) {
  const std::map<Omission, std::int64_t>& omissions = episode.omissions;
  std::int64_t omitted = 0;
  for (const auto& [reason, count] : omissions) {
    const bool is_unselected = reason == Omission::other_answer || reason == Omission::low_probability;
    if (reason != Omission::duplicate && !(is_unselected && is_by_frame)) return reason;
    omitted += count;
  }
  if (omitted == episode.items) return omissions.rbegin()->first;
  if (!is_by_frame && episode.rows.size() < cameras) return Omission::pending;
  return std::nullopt;
}

class AnswerColumns {
 public:
  AnswerColumns(const StoredLabelJob& job, const std::vector<Camera>& cameras)
      : table_(job.questions(), job.source()), cameras_(cameras) {}

  [[nodiscard]] std::vector<OutputColumn> columns() const {
    std::vector<OutputColumn> all;
    for (const Camera& camera : cameras_) {
      for (OutputColumn column : table_.columns()) {
        if (!is_answer_column(table_, column.name)) continue;
        if (cameras_.size() > 1) column.name += "." + camera.key;
        all.push_back(std::move(column));
      }
    }
    return all;
  }

  [[nodiscard]] OutputRow cells_of(const JobItem& item, const std::vector<Label>& labels) const {
    OutputRow all = table_.row(item, labels, std::nullopt);
    OutputRow cells;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (is_answer_column(table_, table_.columns()[i].name)) cells.push_back(std::move(all[i]));
    }
    return cells;
  }

  [[nodiscard]] OutputRow row_of(const EpisodeAnswers& episode) const {
    OutputRow row;
    for (const Camera& camera : cameras_) std::ranges::copy(episode.rows.at(camera.key), std::back_inserter(row));
    return row;
  }

 private:
  LabelTable table_;
  const std::vector<Camera>& cameras_;
};

// Answers among choices have spans, whose boundaries lie between the frames that were asked about.
void take_subtasks_from_spans(const StoredLabelJob& job, const std::string& camera,
                              std::map<std::int64_t, EpisodeAnswers>& episodes) {
  std::optional<std::int64_t> episode;
  for_each_span(job.labeller(), job.journal(), [&](const Span& span) {
    if (span.prompt != 0 || span.camera != camera) return;
    std::vector<Subtask>& subtasks = episodes.at(span.episode_index.value()).subtasks;
    if (std::exchange(episode, span.episode_index) != span.episode_index) subtasks.clear();
    subtasks.push_back({span.start, span.answer});
  });
}

}  // namespace

EpisodeChoice choose_episodes(const JobSelection& selection, const Dataset& asked, ExportOutcome& outcome) {
  const bool is_by_frame = selection.job().source().is_by_frame();
  const AnswerColumns columns(selection.job(), asked.cameras());
  const std::string& leading = asked.cameras().front().key;

  std::map<std::int64_t, EpisodeAnswers> episodes;
  selection.for_each([&](const JobItem& item, const std::vector<Label>& labels, std::optional<Omission> omission) {
    EpisodeAnswers& episode = episodes[item.episode_index.value()];
    ++episode.items;
    if (omission) ++episode.omissions[*omission];
    if (labels.empty()) return;
    if (!is_by_frame) {
      episode.rows[item.camera.value()] = columns.cells_of(item, labels);
    } else if (item.camera == leading &&
               (episode.subtasks.empty() || episode.subtasks.back().text != labels[0].answer)) {
      episode.subtasks.push_back({item.timestamp.value_or(0), labels[0].answer});
    }
  });
  take_subtasks_from_spans(selection.job(), leading, episodes);
  if (const auto cut = selection.changes().cut_episode()) ++episodes[*cut].omissions[Omission::pending];

  EpisodeChoice choice;
  if (!is_by_frame) choice.answer_columns = columns.columns();
  for (std::size_t position = 0; position < asked.episodes().size(); ++position) {
    const EpisodeEntry& entry = asked.episodes()[position];
    auto found = episodes.extract(entry.index);
    const std::optional<Omission> omission = entry.length == 0 ? Omission::no_rows
                                             : !found
                                                 ? Omission::not_asked
                                                 : omission_of(found.mapped(), is_by_frame, asked.cameras().size());
    if (omission) {
      outcome.leave_out(*omission, std::to_string(entry.index));
      continue;
    }
    choice.positions.push_back(position);
    if (is_by_frame) choice.subtasks.push_back(std::move(found.mapped().subtasks));
    if (!is_by_frame) choice.answers.push_back(columns.row_of(found.mapped()));
  }
  for (const auto& [index, episode] : episodes) {
    outcome.leave_out(episode.omissions.contains(Omission::not_chosen) ? Omission::not_chosen : Omission::missing,
                      std::to_string(index));
  }
  if (is_by_frame && asked.cameras().size() > 1) {
    outcome.notes.push_back(
        fmt::format("took the subtasks from the camera {}, since LeRobot has one for all cameras", in_quotes(leading)));
  }
  return choice;
}

}  // namespace ommat
