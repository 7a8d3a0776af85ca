#include "cascade/questioning.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/json.h"
#include "base/option.h"

namespace ommat {
namespace {

constexpr const char* kRoundsNote = "cascade.questions";
constexpr int kRoundsVersion = 1;
constexpr std::size_t kMostTrials = 60;

class Questioning {
 public:
  Questioning(const QuestionedJob& job, const CascadeGoal& goal, std::uint64_t seed, Teaching& teaching,
              const std::stop_token& stop)
      : job_(job),
        goal_(goal),
        seed_(seed),
        teaching_(teaching),
        stop_(stop),
        judge_(open_judge(kJournalName, job.work.source)) {
    lessons_.is_imitated = goal.agreement.has_value();
    for (const std::int64_t position : job_.vectors.positions()) collection_ += job_.vectors.key(position);
    load();
  }

  void run() {
    try_on_examples();
    while (true) {
      ask_round();
      teaching_.learn(lessons_, /*calibrates=*/false);
      const CascadeProgress progress{questions(), lessons_.taught.size(),
                                     job_.vectors.positions().size() - lessons_.taught.size() - lessons_.audited.size(),
                                     teaching_.summary().audit};
      const CascadeStep step = next_cascade_step(goal_, progress);
      if (step.kind == CascadeStep::Kind::finish) break;
      plan_round(step);
    }
    require_an_answer();
    teaching_.learn(lessons_, /*calibrates=*/true);
  }

 private:
  using Lesson = Lessons::Lesson;

  [[nodiscard]] std::size_t questions() const {
    return lessons_.taught.size() + lessons_.audited.size() + lessons_.trials.size();
  }

  [[nodiscard]] Judge open_judge(const char* name, const Source& source) const {
    return {job_.plan.out / kCascadeFolder / name,
            job_.journal.settings(),
            source,
            job_.work.question,
            seed_,
            job_.plan.retry_failed};
  }

  // Questions are stored by their items' keys, since positions shift as items come and go.
  void store() {
    const auto keys_of = [](const std::vector<Lesson>& lessons, const auto& key_of) {
      Json keys = Json::array();
      for (const Lesson& lesson : lessons) keys.push_back(key_of(lesson.position));
      return keys;
    };
    const auto of_item = [this](std::int64_t position) { return job_.vectors.key(position); };
    const auto of_example = [this](std::int64_t place) { return job_.examples[static_cast<std::size_t>(place)].key; };
    judge_.journal().set_note(kRoundsNote, to_text({{"version", kRoundsVersion},
                                                    {"collection", collection_},
                                                    {"taught", keys_of(lessons_.taught, of_item)},
                                                    {"audited", keys_of(lessons_.audited, of_item)},
                                                    {"trials", keys_of(lessons_.trials, of_example)}}));
  }

  void load() {
    const std::optional<std::string> note = judge_.journal().note(kRoundsNote);
    if (!note) return;
    const Json stored = from_text(*note);
    if (stored.at("version").get<int>() > kRoundsVersion) {
      throw bad_input("{}: was written by a newer ommat; use that one", (job_.plan.out / kCascadeFolder).string());
    }
    std::unordered_map<std::uint64_t, std::int64_t> positions;
    const auto still_there = [&](const char* name) {
      std::vector<Lesson> lessons;
      for (const Json& key : stored.at(name)) {
        if (auto found = positions.extract(key.get<std::uint64_t>())) lessons.push_back({found.mapped()});
      }
      return lessons;
    };
    for (std::size_t i = 0; i < job_.examples.size(); ++i) {
      positions.emplace(job_.examples[i].key, static_cast<std::int64_t>(i));
    }
    lessons_.trials = still_there("trials");
    positions.clear();
    for (const std::int64_t position : job_.vectors.positions())
      positions.emplace(job_.vectors.key(position), position);
    lessons_.taught = still_there("taught");
    lessons_.audited = still_there("audited");
    // The audit was a sample of other items.
    if (stored.at("collection").get<std::uint64_t>() != collection_) drop_audit();
  }

  void drop_audit() { std::ranges::move(std::exchange(lessons_.audited, {}), std::back_inserter(lessons_.taught)); }

  // The examples are in a random order already.
  void try_on_examples() {
    const std::size_t wanted = lessons_.is_imitated ? 0 : std::min(goal_.most_questions / 3, kMostTrials);
    for (std::int64_t place = 0; place < std::ssize(job_.examples); ++place) {
      if (lessons_.trials.size() >= wanted || questions() >= goal_.most_questions) break;
      if (std::ranges::count(lessons_.trials, place, &Lesson::position) == 0) lessons_.trials.push_back({place});
    }
    if (lessons_.trials.empty()) return;
    store();
    std::vector<JobItem> items;
    items.reserve(lessons_.trials.size());
    for (const Lesson& trial : lessons_.trials) {
      items.push_back(job_.examples[static_cast<std::size_t>(trial.position)].item);
    }
    Judge judge = open_judge("examples.sqlite", *job_.examples_source);
    const std::vector<JudgeAnswer> answers = ask(judge, items, 0);
    for (std::size_t i = 0; i < answers.size(); ++i) lessons_.trials[i].answer = answers[i];
  }

  void plan_round(const CascadeStep& step) {
    if (step.drops_audit) drop_audit();
    const bool teaches = step.kind == CascadeStep::Kind::teach;
    const Teaching::Unasked unasked = teaching_.unasked(/*with_margins=*/teaches, stop_);
    const auto choose = teaches ? choose_questions : choose_audit;
    for (const std::size_t place : choose(unasked.candidates, step.questions, seed_)) {
      (teaches ? lessons_.taught : lessons_.audited).push_back({unasked.positions[place]});
    }
    store();
  }

  // The judge's journal knows which of them have their answers already.
  void ask_round() {
    std::vector<Lesson*> all;
    std::vector<JobItem> items;
    for (std::vector<Lesson>* some : {&lessons_.taught, &lessons_.audited}) {
      for (Lesson& lesson : *some) {
        all.push_back(&lesson);
        items.push_back(job_.journal.item_at(lesson.position).value());
      }
    }
    std::vector<JudgeAnswer> answers = ask(judge_, items, std::ssize(lessons_.trials));
    for (std::size_t i = 0; i < all.size(); ++i) all[i]->answer = std::move(answers.at(i));
  }

  // Progress is shown for all the rounds as one.
  std::vector<JudgeAnswer> ask(Judge& judge, std::span<const JobItem> items, std::int64_t earlier) {
    const std::size_t most = std::min(goal_.most_questions, job_.vectors.positions().size() + lessons_.trials.size());
    const JobProgress before = progress_;
    RunOptions options = job_.plan.run;
    options.on_progress = [&](const JobProgress& round) {
      progress_ = round;
      progress_.counts.items = static_cast<std::int64_t>(std::max(most, questions()));
      progress_.counts.answered += earlier;
      progress_.finished_now += before.finished_now;
      progress_.elapsed += before.elapsed;
      if (job_.plan.run.on_progress) job_.plan.run.on_progress(progress_);
    };
    return judge.ask(items, options, stop_);
  }

  // Zero-shot answers must not pass for a cascade's.
  void require_an_answer() const {
    if (teaching_.summary().audit.known > 0 || lessons_.taught.empty()) return;
    throw failure("the model failed on every question; fix the cause, and add {}. The first error: {}",
                  option::kRetryFailed, lessons_.taught.front().answer.error.value_or(""));
  }

  const QuestionedJob& job_;
  const CascadeGoal& goal_;
  std::uint64_t seed_;
  Teaching& teaching_;
  const std::stop_token& stop_;
  Judge judge_;
  Lessons lessons_;
  std::uint64_t collection_ = 0;  // the sum of all keys
  JobProgress progress_;
};

}  // namespace

void question_model(const QuestionedJob& job, const CascadeGoal& goal, std::uint64_t seed, Teaching& teaching,
                    const std::stop_token& stop) {
  Questioning(job, goal, seed, teaching, stop).run();
}

}  // namespace ommat
