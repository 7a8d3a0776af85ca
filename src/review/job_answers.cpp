#include "review/job_answers.h"

#include <map>
#include <utility>

#include "base/error.h"
#include "base/events.h"
#include "label/check_digest.h"
#include "label/final_labels.h"
#include "reports/text.h"
#include "review/given_labels.h"
#include "sources/frame_items.h"

namespace ommat {
namespace {

std::string track_name_of(const JobItem& frame) {
  if (frame.episode_index) return fmt::format("Episode {}, {}", *frame.episode_index, frame.camera.value_or(""));
  return recording_of(frame);
}

Guess guess_in(const Label& label, Sheet& sheet) {
  const AnswerNumber answer = sheet.number_of(label.answer);
  if (!label.choice_scores || label.choice_scores->probabilities.size() != sheet.choices()) return {.answer = answer};
  const std::vector<double>& probabilities = label.choice_scores->probabilities;
  Guess guess = Guess::of(std::vector<float>(probabilities.begin(), probabilities.end()));
  // Rounding to floats can make a tie.
  if (guess.answer != answer) guess.second = std::exchange(guess.answer, answer);
  return guess;
}

}  // namespace

JobAnswers::JobAnswers(const StoredLabelJob& job, const std::optional<std::string>& label_column,
                       const std::stop_token& stop) {
  const Journal& journal = job.journal();
  const JobCounts counts = journal.counts();
  items_.resize(static_cast<std::size_t>(counts.items));
  pending_ = static_cast<std::size_t>(counts.pending());
  sheets_.reserve(job.questions().prompts.size());
  for (std::size_t prompt = 0; prompt < job.questions().prompts.size(); ++prompt) {
    sheets_.emplace_back(job.questions().choices(prompt), items_.size());
  }

  GivenLabels given(job, label_column);
  CheckReader reader(journal);
  std::size_t outdated = 0;
  std::map<std::string, std::size_t> track_numbers;
  journal.for_each_result([&](const JobItem& item, const ItemResult& result) {
    if (stop.stop_requested()) throw cancelled();
    read_result(item, result, reader);
    outdated += read_checks(job.labeller(), item, reader);
    given.add(item);
    if (!job.source().is_by_frame()) return;
    const auto [track, is_new] = track_numbers.try_emplace(track_name_of(item), tracks_.size());
    if (is_new) tracks_.push_back({.name = track->first});
    tracks_[track->second].positions.push_back(item.position);
  });

  if (pending_ > 0) {
    notes_.push_back(fmt::format("the job has not reached {} of its {}; run it again to finish it",
                                 with_commas(pending_), count_of(items_.size(), "item")));
  }
  if (outdated > 0) notes_.push_back(note_on_outdated_checks(outdated));
  if (std::optional<std::string> note = given.put_on(sheets_)) notes_.push_back(std::move(*note));
}

void JobAnswers::read_result(const JobItem& item, const ItemResult& result, CheckReader& reader) {
  Item& kept = items_.at(static_cast<std::size_t>(item.position));
  kept = {.id = item.id, .is_finished = true, .timestamp = item.timestamp};
  positions_.emplace(kept.id, item.position);
  if (result.error) return;

  const std::uint64_t key = item_seed(0, item.id);
  const std::vector<Label> labels = read_labels(result.text);
  for (std::size_t prompt = 0; prompt < sheets_.size(); ++prompt) {
    const Label& label = labels.at(prompt);
    sheets_[prompt][item.position] = {.key = key,
                                      .own = guess_in(label, sheets_[prompt]),
                                      .is_own_by_embedding = label.answered_by == AnsweredBy::embedding,
                                      .is_cut = is_cut_short(label.reason)};
  }
  for (const auto& [prompt, probabilities] : reader.revisions_of(item)) {
    sheets_.at(prompt)[item.position].learned = Guess::of(probabilities);
  }
}

std::size_t JobAnswers::read_checks(const Labeller& labeller, const JobItem& item, CheckReader& reader) {
  for (Sheet& sheet : sheets_) sheet[item.position].check = kNoAnswer;
  std::size_t outdated = 0;
  for (const Check& check : reader.checks_of(item.id)) {
    if (!still_holds(labeller, item, check)) {
      ++outdated;
      continue;
    }
    Sheet& sheet = sheets_.at(check.prompt);
    sheet[item.position].check = sheet.number_of(check.answer.value());
    sheet[item.position].kind = check.kind;
  }
  return outdated;
}

std::optional<std::int64_t> JobAnswers::position_of(std::string_view id) const {
  const auto found = positions_.find(id);
  return found == positions_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace ommat
