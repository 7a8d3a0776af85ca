#include "eval/eval.h"

#include <chrono>
#include <utility>

#include "base/answer.h"
#include "base/events.h"
#include "base/json.h"
#include "journal/rows.h"
#include "reports/low_mass.h"
#include "reports/notices.h"
#include "reports/text.h"

namespace ommat {
namespace {

constexpr const char* kTimingNote = "pace";

// How long the runs have taken, over every invocation of the command.
struct EvalTiming {
  double seconds = 0;
  std::int64_t runs = 0;
};

EvalTiming stored_timing(const Journal& journal) {
  const std::optional<std::string> note = journal.note(kTimingNote);
  if (!note) return {};
  const Json json = parse_json(*note, kJournalName);
  return {json.at("seconds").get<double>(), json.at("runs").get<std::int64_t>()};
}

std::string answer_as_result(const Answer& answer) {
  check_content_filter(answer);
  check_answered(answer);
  const Answer::Choice& choice = answer.choices.front();
  return run_as_result({.answer = choice.text,
                        .choice_scores = answer.end.choice_scores,
                        .is_cut = is_cut_short(choice.reason),
                        .prompt_tokens = answer.end.usage.prompt_tokens,
                        .completion_tokens = answer.end.usage.completion_tokens});
}

RunResult judge_run(std::size_t run, const ItemResult& kept, const Scorer& scorer) {
  RunResult result{.run = run, .error = kept.error};
  if (kept.error) return result;
  const Json json = parse_json(kept.text, kJournalName);
  result.answer = json.at("answer").get<std::string>();
  result.is_cut = json.at("cut").get<bool>();
  result.prompt_tokens = json.at("prompt_tokens").get<std::size_t>();
  result.completion_tokens = json.at("completion_tokens").get<std::size_t>();
  result.is_by_embedding = json.value("by", "") == "embedding";
  result.choice_scores = journal_rows::stored_choice_scores(json);
  try {
    Verdict verdict = scorer(*result.answer);
    result.outcome = verdict.passed ? Outcome::passed : Outcome::failed;
    result.read = std::move(verdict.read);
  } catch (const Error& error) {
    result.error = error.what();
  }
  return result;
}

// Adds up the cases, one at a time.
class CaseTotals {
 public:
  CaseTotals(const EvalCases& cases, const std::optional<Baseline>& baseline) : cases_(cases), baseline_(baseline) {
    if (baseline_) summary_.comparison = {.baseline = baseline_->folder};
  }

  // Fills in the result's tally and change.
  void add(CaseResult& result) {
    for (const RunResult& run : result.runs) {
      // A journal holds only the latest attempt.
      rates_.record(number_, run.run, /*attempt=*/0, run.outcome);
      if (run.is_cut) ++summary_.cut;
      if (run.choice_scores && run.choice_scores->mass < kLowChoicesMass) {
        ++summary_.low_mass;
        summary_.are_choices_named &= names_choices(cases_.request(), result.asked.prompt);
      }
      if (run.error && !summary_.first_error) summary_.first_error = in_quotes(result.asked.name) + ": " + *run.error;
      if (run.answer) ++answers_;
      prompt_tokens_ += run.prompt_tokens;
      completion_tokens_ += run.completion_tokens;
    }
    notices_.add(result.notices, result.asked.name);
    result.tally = rates_.of_case(number_++);
    if (result.tally.flaky()) summary_.flaky.push_back(result.asked.name);
    if (result.expected_class) add_to_class(*result.expected_class, result);
    if (baseline_ && summary_.comparison && result.tally.judged() > 0)
      compare(result, *baseline_, *summary_.comparison);
  }

  EvalSummary finish(const EvalTiming& pace) {
    summary_.runs_per_case = cases_.runs();
    summary_.rates = rates_.summary();
    summary_.notices = notices_.lines("case");
    if (answers_ > 0) {
      const auto per_case = [&](double sum, auto runs) {
        return sum * static_cast<double>(cases_.runs()) / static_cast<double>(runs);
      };
      summary_.cost = {per_case(static_cast<double>(prompt_tokens_), answers_),
                       per_case(static_cast<double>(completion_tokens_), answers_)};
      if (pace.runs > 0) summary_.cost.seconds = per_case(pace.seconds, pace.runs);
    }
    if (baseline_ && summary_.comparison) {
      summary_.comparison->unmatched =
          baseline_->cases.size() + summary_.rates.judged_cases - 2 * summary_.comparison->after.cases;
    }
    return std::move(summary_);
  }

 private:
  void add_to_class(std::size_t expected, const CaseResult& result) {
    const std::vector<std::string>& names = cases_.classes().choices();
    while (summary_.classes.size() < names.size()) {
      summary_.classes.push_back({names[summary_.classes.size()], {}, std::vector<std::size_t>(names.size() + 1)});
    }
    ClassResult& of_class = summary_.classes[expected];
    of_class.rate.add(result.tally);
    for (const RunResult& run : result.runs) {
      if (run.outcome == Outcome::error) continue;
      ++of_class.answered[run.read ? cases_.classes().spelled_by(*run.read).value_or(names.size()) : names.size()];
    }
  }

  static void compare(CaseResult& result, const Baseline& baseline, Comparison& comparison) {
    const auto found = baseline.cases.find(result.asked.name);
    if (found == baseline.cases.end()) return;
    const Tally& before = found->second;
    comparison.before.add(before);
    comparison.after.add(result.tally);
    const auto order = result.tally.passed * before.judged() <=> before.passed * result.tally.judged();
    if (order == 0) {
      ++comparison.unchanged;
    } else {
      result.change = order > 0 ? Change::fixed : Change::broken;
      (order > 0 ? comparison.fixed : comparison.broken).push_back(result.asked.name);
    }
  }

  const EvalCases& cases_;
  const std::optional<Baseline>& baseline_;
  EvalSummary summary_;
  PassRates rates_;
  NoticeTally notices_;
  std::size_t number_ = 0;
  std::size_t answers_ = 0;
  std::size_t prompt_tokens_ = 0;
  std::size_t completion_tokens_ = 0;
};

}  // namespace

std::string run_as_result(const RunResult& run) {
  Json json = {{"answer", run.answer.value_or("")},
               {"cut", run.is_cut},
               {"prompt_tokens", run.prompt_tokens},
               {"completion_tokens", run.completion_tokens}};
  journal_rows::store_choice_scores(run.choice_scores, json);
  if (run.is_by_embedding) json["by"] = "embedding";
  return to_text(json);
}

void MeanRate::add(const Tally& tally) {
  if (const std::optional<Rate> own = tally.rate()) {
    sum += own->value;
    ++cases;
  }
}

std::optional<Rate> MeanRate::rate() const {
  if (cases == 0) return std::nullopt;
  return wilson_interval(sum / static_cast<double>(cases), cases);
}

std::string Comparison::verdict() const {
  if (after.cases == 0) return "no case is in both";
  if (fixed.empty() && broken.empty()) return "no difference";
  const std::string chance = p_value() < 0.001 ? "p < 0.001" : fmt::format("p = {:.2g}", p_value());
  if (could_be_chance()) return fmt::format("could be chance ({})", chance);
  return fmt::format("{} ({})", fixed.size() > broken.size() ? "better" : "worse", chance);
}

void ask_cases(Journal& journal, const EvalCases& cases, std::uint64_t seed, const Submit& submit,
               const RunOptions& options, const std::stop_token& stop) {
  Work work = reading_from(cases.source(), {});
  work.ask = [&](const JobItem& item, const std::stop_token& item_stop) {
    const auto [asked, run] = case_and_run(item);
    Request request = cases.request();
    request.sampling.seed = run_seed(seed, asked.name, run);
    request.messages.push_back({"user", cases.source().media(item, item_stop)});
    request.messages.back().parts.emplace_back(asked.prompt);
    return std::vector{std::move(request)};
  };
  work.conclude = [](const JobItem&, const std::vector<Answer>& answers) { return answer_as_result(answers.front()); };
  work.content_version = case_version;

  const EvalTiming earlier = stored_timing(journal);
  JobProgress latest;
  Duration kept_at{};
  const auto store_timing = [&] {
    if (latest.finished_now == 0) return;
    const double seconds = earlier.seconds + seconds_in(latest.elapsed);
    journal.set_note(kTimingNote, to_text({{"seconds", seconds}, {"runs", earlier.runs + latest.finished_now}}));
    kept_at = latest.elapsed;
  };
  RunOptions timed = options;
  timed.on_progress = [&](const JobProgress& progress) {
    latest = progress;
    if (latest.elapsed - kept_at > std::chrono::seconds(5)) store_timing();
    if (options.on_progress) options.on_progress(progress);
  };
  run_job(journal, work, submit, timed, stop);
  store_timing();
}

EvalSummary score_cases(const Journal& journal, const EvalCases& cases, const std::optional<Baseline>& baseline,
                        const std::function<void(const CaseResult&)>& visit) {
  CaseTotals totals(cases, baseline);
  CaseResult result;
  Scorer scorer;
  const auto end_case = [&] {
    if (result.runs.empty()) return;
    totals.add(result);
    visit(result);
  };
  journal.for_each_result([&](const JobItem& item, const ItemResult& kept) {
    auto [asked, run] = case_and_run(item);
    const std::int64_t first_run = item.position - static_cast<std::int64_t>(run);
    if (result.runs.empty() || first_run != result.position) {
      end_case();
      const ScorerSpec spec = ScorerSpec::parse(asked.scorer);
      scorer = make_scorer(spec, asked.expected, cases.classes());
      result = {.asked = std::move(asked), .position = first_run};
      if (spec.kind == ScorerSpec::Kind::choice) {
        result.expected_class = cases.classes().spelled_by(result.asked.expected);
      }
    }
    result.runs.push_back(judge_run(run, kept, scorer));
    result.notices.insert(kept.notices.begin(), kept.notices.end());
  });
  end_case();

  EvalSummary summary = totals.finish(stored_timing(journal));
  summary.settings = journal.settings();
  summary.cascade = stored_cascade_summary(journal);
  summary.unfinished = static_cast<std::size_t>(journal.counts().pending());
  return summary;
}

}  // namespace ommat
