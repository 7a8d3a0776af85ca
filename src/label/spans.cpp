#include "label/spans.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "label/final_labels.h"
#include "sources/frame_items.h"

namespace ommat {
namespace {

constexpr double kNarrowEnough = 1.05;  // a second, and the little by which a frame may miss its step
constexpr int kMostForks = 2;  // without a limit, a model that answers at random would be asked about each second
constexpr std::size_t kMostQuestionsARound = 65'536;

struct Change {
  double time = 0;
  std::string answer;
  bool is_vague = false;
};

using AnswerAt = std::function<std::optional<std::string>(double time)>;

// Appends the changes after `from`, of which the last is to the answer of `to`. A third answer between the two gets a
// span of its own.
void bisect(const Change& from, const Change& to, const AnswerAt& answer_at, int forks, std::vector<Change>& changes) {
  const double gap = to.time - from.time;
  if (gap <= kNarrowEnough) return changes.push_back(to);
  const double time = from.time + std::max(std::round(gap / 2), 1.0);
  const std::optional<std::string> answer = time > from.time && time < to.time ? answer_at(time) : std::nullopt;
  if (!answer) return changes.push_back({to.time, to.answer, /*is_vague=*/true});
  if (answer == from.answer) return bisect({time, *answer}, to, answer_at, forks, changes);
  if (answer == to.answer || forks == 0) return bisect(from, {time, to.answer}, answer_at, forks, changes);
  bisect(from, {time, *answer}, answer_at, forks - 1, changes);
  bisect({time, *answer}, to, answer_at, forks - 1, changes);
}

// Takes a job's frames in order.
class SpanMaker {
 public:
  using OnSpan = std::function<void(const Span&)>;

  // `on_unasked` gets the moments that a boundary needs next.
  SpanMaker(const Labeller& labeller, const Journal& journal, OnSpan on_span, ItemVisitor on_unasked)
      : labeller_(labeller), journal_(journal), on_span_(std::move(on_span)), on_unasked_(std::move(on_unasked)) {}

  void run() {
    for_each_final_label(labeller_, journal_,
                         [this](const JobItem& item, const std::vector<Label>& labels, const auto&) {
                           if (item.timestamp) add({item, labels});
                         });
    flush();
  }

 private:
  struct Frame {
    JobItem item;
    std::vector<Label> labels;  // none if it failed
  };

  struct Recording {
    Frame last;
    std::map<std::size_t, std::vector<Span>> spans;  // by prompt
  };

  void add(Frame frame) {
    const JobItem& item = frame.item;
    const std::string name = recording_of(item);
    // An episode's cameras take turns.
    if (!recordings_.contains(name) && (!item.episode_index || item.episode_index != episode_)) flush();
    episode_ = item.episode_index;
    Recording& recording = recordings_[name];
    const Frame& last = recording.last;
    const bool follows = !last.labels.empty() && until_of(last.item).value_or(*item.timestamp) == item.timestamp;

    for (std::size_t prompt = 0; prompt < frame.labels.size(); ++prompt) {
      if (labeller_.questions().choices(prompt).empty()) continue;
      std::vector<Span>& spans = recording.spans[prompt];
      const double start = std::max(*item.timestamp, labeller_.questions().source.frames.start.value_or(0));
      for (Change& change :
           follows ? changes_between(last, frame, prompt) : std::vector<Change>{{start, frame.labels[prompt].answer}}) {
        change.time = follows ? std::max(change.time, spans.back().start) : change.time;
        if (follows) spans.back().end = change.time;
        if (follows && spans.back().start == change.time) spans.pop_back();
        spans.push_back(
            {name, item.episode_index, item.camera, prompt, change.answer, change.time, 0, change.is_vague});
      }
      spans.back().end = until_of(item).value_or(*item.timestamp);
    }
    recording.last = std::move(frame);
  }

  // The search runs on the model's own answers. Where those were corrected, it still shows when the picture changed.
  [[nodiscard]] std::vector<Change> changes_between(const Frame& before, const Frame& after, std::size_t prompt) const {
    const Change from{*before.item.timestamp, before.labels[prompt].answer};
    const Change to{*after.item.timestamp, after.labels[prompt].answer};
    if (from.answer == to.answer) return {};
    if (to.time - from.time <= kNarrowEnough || before.item.frame_index == after.item.frame_index.value_or(0) - 1) {
      return {to};
    }
    const std::optional<std::string> first = models_answer(journal_.result_of(before.item), prompt);
    const std::optional<std::string> second = models_answer(journal_.result_of(after.item), prompt);
    if (!first || !second || first == second) return {{to.time, to.answer, /*is_vague=*/true}};

    const auto answer_at = [&](double time) {
      JobItem moment = moment_after(before.item, time);
      const std::optional<ItemResult> result = journal_.result_of(moment);
      if (!result) on_unasked_(std::move(moment));
      return models_answer(result, prompt);
    };
    std::vector<Change> changes;
    bisect({from.time, *first}, {to.time, *second}, answer_at, kMostForks, changes);
    if (first == from.answer && second == to.answer) return changes;
    const Change& kept = first == from.answer ? changes.front() : changes.back();
    return {{kept.time, to.answer, kept.is_vague}};
  }

  static std::optional<std::string> models_answer(const std::optional<ItemResult>& result, std::size_t prompt) {
    if (!result || result->error) return std::nullopt;
    const Label label = read_labels(result->text).at(prompt);
    return label.answered_by == AnsweredBy::model ? std::optional(label.answer) : std::nullopt;
  }

  void flush() {
    for (const auto& [name, recording] : std::exchange(recordings_, {})) {
      for (const auto& [prompt, spans] : recording.spans) std::ranges::for_each(spans, std::cref(on_span_));
    }
  }

  const Labeller& labeller_;
  const Journal& journal_;
  OnSpan on_span_;
  ItemVisitor on_unasked_;
  std::map<std::string, Recording> recordings_;  // one video, or the cameras of one episode
  std::optional<std::int64_t> episode_;
};

}  // namespace

bool has_spans(const Labeller& labeller) {
  const LabelQuestions& questions = labeller.questions();
  for (std::size_t prompt = 0; prompt < questions.prompts.size(); ++prompt) {
    if (!questions.choices(prompt).empty()) return labeller.source().is_by_frame();
  }
  return false;
}

void for_each_span(const Labeller& labeller, const Journal& journal, const std::function<void(const Span&)>& visit) {
  if (has_spans(labeller)) SpanMaker(labeller, journal, visit, [](const JobItem&) {}).run();
}

std::vector<JobItem> boundary_questions(const Labeller& labeller, const Journal& journal) {
  std::vector<JobItem> moments;
  std::set<std::string> ids;  // several prompts may change between the same two frames
  const auto add = [&](JobItem moment) {
    if (moments.size() < kMostQuestionsARound && ids.insert(moment.id).second) moments.push_back(std::move(moment));
  };
  if (has_spans(labeller)) SpanMaker(labeller, journal, [](const Span&) {}, add).run();
  return moments;
}

}  // namespace ommat
