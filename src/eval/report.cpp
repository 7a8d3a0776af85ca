#include "eval/report.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/option.h"
#include "reports/text.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxAnswersOfCase = 10;
constexpr std::size_t kMaxChartedClasses = 40;
constexpr const char* kNoChoice = "(none)";

ReportHeading eval_heading(const EvalCases& cases, const Settings& settings) {
  ReportHeading heading{.source = cases.source().name(), .questions = {{.choices = cases.request().answer_choices}}};
  const auto given = [&](const char* flag) { return setting_named(settings, flag); };
  heading.settings = {{"Model", given(option::kModel.flag)},
                      {"Embedder", given(option::kEmbedder.flag)},
                      {"Precision", given(option::kPrecision.flag)},
                      {"Detail", given(option::kDetail.flag)},
                      {"Temperature", cases.request().sampling.temperature > 0 ? given(option::kTemperature.flag) : ""},
                      {"Scorer", cases.common().scorer},
                      {"System", given(option::kSystem.flag)},
                      {"Prompt", cases.common().prompt}};
  return heading;
}

// The distinct answers, with the commonest first.
std::vector<PageAnswer> answers_of(const CaseResult& result) {
  std::vector<PageAnswer> answers;
  for (const RunResult& run : result.runs) {
    PageAnswer answer{std::string(ascii::trim(run.error ? *run.error : run.answer.value_or(""))), run.read,
                      run.outcome};
    if (result.expected_class && !run.read && !run.error) answer.group = kNoChoice;
    const auto same = std::ranges::find(answers, answer.text, &PageAnswer::text);
    if (same == answers.end()) {
      answers.push_back(std::move(answer));
    } else {
      ++same->count;
    }
  }
  std::ranges::stable_sort(answers, std::greater(), &PageAnswer::count);
  answers.resize(std::min(answers.size(), kMaxAnswersOfCase));
  return answers;
}

void add_rate_bar(PageChart& chart, std::string name, const MeanRate& mean) {
  if (const std::optional<Rate> rate = mean.rate()) {
    chart.bars.push_back({std::move(name), *rate, "n = " + with_commas(mean.cases), !chart.facet.empty()});
  }
}

std::vector<PageFigure> eval_figures(const EvalSummary& summary) {
  const PassRates::Summary& rates = summary.rates;
  std::vector<PageFigure> figures;
  if (rates.over_cases) {
    figures.push_back({"Pass rate", percent_text(rates.over_cases->value), interval_text(*rates.over_cases)});
  }
  const bool repeats = summary.runs_per_case > 1;
  figures.push_back({"Cases", with_commas(rates.cases),
                     repeats ? fmt::format("{} runs each", summary.runs_per_case) : "one run each"});
  figures.push_back({"Wrong answers", with_commas(rates.runs.failed), with_commas(rates.runs.passed) + " passed"});
  if (repeats) figures.push_back({"Flaky cases", with_commas(rates.flaky.size()), "passed and failed"});
  figures.push_back({"Errors", with_commas(rates.runs.errors), "left out of the rates"});
  if (const CaseCost& cost = summary.cost; cost.seconds) {
    figures.push_back({"Cost of a case", fmt::format("{:.2f} s", *cost.seconds),
                       fmt::format("{:.0f} tokens in, {:.0f} out", cost.prompt_tokens, cost.completion_tokens)});
  }
  return figures;
}

PageChart rates_chart(const PassRates::Summary& rates) {
  PageChart chart{"Pass rates", "With 95% intervals. Runs of one case are alike, so trust the interval over cases."};
  if (!rates.over_cases || !rates.over_runs) return chart;
  chart.bars = {{"Over cases", *rates.over_cases, "n = " + with_commas(rates.judged_cases)},
                {"Over runs", *rates.over_runs, "n = " + with_commas(rates.runs.judged())}};
  return chart;
}

PageChart comparison_chart(const Comparison& comparison) {
  PageChart chart{
      "Against " + comparison.baseline,
      fmt::format("{} fixed, {} broken and {} unchanged: {}.", with_commas(comparison.fixed.size()),
                  with_commas(comparison.broken.size()), with_commas(comparison.unchanged), comparison.verdict())};
  add_rate_bar(chart, "Before", comparison.before);
  add_rate_bar(chart, "Now", comparison.after);
  return chart;
}

PageChart classes_chart(const std::vector<ClassResult>& classes) {
  PageChart chart{"Pass rate by class", "Over the cases that expect it, with 95% intervals.", "expected"};
  for (const ClassResult& of_class : classes) add_rate_bar(chart, of_class.name, of_class.rate);
  if (chart.bars.size() > kMaxChartedClasses) {
    std::ranges::stable_sort(chart.bars, {}, [](const PageBar& bar) { return bar.rate.value; });
    chart.bars.resize(kMaxChartedClasses);
    chart.caption +=
        fmt::format(" These are the {} lowest; summary.json has all, and their matrix.", chart.bars.size());
  }
  return chart;
}

PageMatrix confusion_matrix(const std::vector<ClassResult>& classes) {
  PageMatrix matrix;
  if (classes.size() > kMaxChartedClasses) return matrix;
  for (const ClassResult& of_class : classes) {
    matrix.answered.push_back(of_class.name);
    if (of_class.rate.cases == 0) continue;
    matrix.expected.push_back(of_class.name);
    matrix.counts.push_back(of_class.answered);
  }
  if (std::ranges::any_of(matrix.counts, [](const auto& counts) { return counts.back() > 0; })) {
    matrix.answered.emplace_back(kNoChoice);
  }
  return matrix;
}

std::vector<std::string> assumed_in(const EvalCases& cases, const EvalSummary& summary) {
  std::vector<std::string> notes = cases.source().notes();
  notes.insert(notes.end(), cases.notes().begin(), cases.notes().end());
  notes.insert(notes.end(), summary.notices.begin(), summary.notices.end());
  return notes;
}

}  // namespace

EvalReport::EvalReport(const EvalCases& cases, const Settings& settings)
    : cases_(cases), writer_(eval_heading(cases, settings)) {}

void EvalReport::add(const CaseResult& result) {
  const EvalCase& asked = result.asked;
  const std::optional<ChoiceScores>& scores = result.runs.front().choice_scores;
  PageRow row{.key = static_cast<std::uint64_t>(result.position),
              .id = asked.name,
              .prompt = cases_.common().prompt.empty() ? asked.prompt : "",
              .expected = result.expected_class ? cases_.classes().choices()[*result.expected_class] : asked.expected,
              .scorer = cases_.common().scorer.empty() ? asked.scorer : "",
              .replies = {{answers_of(result), scores}}};
  const auto tag = [&](bool applies, std::string_view name, int urgency) {
    if (!applies) return;
    row.tags.push_back(name);
    row.urgency = std::max(row.urgency, urgency);
  };
  const Tally& tally = result.tally;
  row.is_mistake = tally.failed > 0 && tally.passed == 0;
  tag(tally.errors > 0, "error", 4);
  tag(row.is_mistake, "wrong", 2);
  tag(tally.flaky(), "flaky", 1);
  tag(tally.passed > 0 && tally.failed == 0, "passed", 0);
  tag(result.change == Change::broken, "broken", 3);
  tag(result.change == Change::fixed, "fixed", 0);
  tag(std::ranges::any_of(result.runs, &RunResult::is_cut), "cut short", 0);
  tag(scores && scores->mass < kLowChoicesMass, "low mass", 0);
  if (scores) bands_.at(certainty_band(*scores)).add(tally);
  writer_.add(row);
}

void EvalReport::write(const std::filesystem::path& path, const EvalSummary& summary, const ThumbnailSource& thumbnails,
                       const std::stop_token& stop) {
  PageOverview page{.kind = "Evaluation",
                    .noun = "cases",
                    .notes = eval_warnings(summary),
                    .assumed = assumed_in(cases_, summary),
                    .figures = eval_figures(summary),
                    .charts = {classes_chart(summary.classes)},
                    .matrix = confusion_matrix(summary.classes)};
  if (summary.runs_per_case > 1 || summary.classes.empty()) page.charts.push_back(rates_chart(summary.rates));
  if (summary.cascade) summary.cascade->add_to(page);
  if (summary.comparison) page.charts.push_back(comparison_chart(*summary.comparison));
  PageChart& certainty = page.charts.emplace_back(
      PageChart{"Pass rate by certainty", "By the probability of the answer among the choices, with 95% intervals."});
  for (std::size_t band = 0; band < kCertaintyBands; ++band) {
    add_rate_bar(certainty, certainty_band_name(band), bands_.at(band));
  }
  writer_.write(path, page, thumbnails, stop);
}

std::vector<std::string> eval_warnings(const EvalSummary& summary) {
  std::vector<std::string> warnings;
  if (summary.unfinished > 0) {
    warnings.push_back(
        fmt::format("The evaluation is unfinished, with {} of {} runs to go. The same command carries on.",
                    with_commas(summary.unfinished), with_commas(summary.unfinished + summary.rates.runs.runs())));
  }
  if (summary.cut > 0) {
    warnings.push_back(
        fmt::format("{} or a loop cut {} of the answers short.", option::kMaxTokens, with_commas(summary.cut)));
  }
  if (summary.cascade && summary.cascade->copies > 0) {
    warnings.push_back(fmt::format("{} of the cases are among the examples, which flatters the pass rate.",
                                   with_commas(summary.cascade->copies)));
  }
  if (summary.low_mass > 0) warnings.push_back(low_mass_note(summary.low_mass, summary.are_choices_named));
  return warnings;
}

}  // namespace ommat
