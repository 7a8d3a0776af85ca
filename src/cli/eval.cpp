#include <fmt/ranges.h>

#include <algorithm>
#include <exception>
#include <functional>

#include "admission/memory_budget.h"
#include "base/option.h"
#include "cascade/jobs.h"
#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/job_options.h"
#include "eval/files.h"
#include "eval/report.h"
#include "reports/text.h"
#include "terminal/progress.h"

namespace ommat {
namespace {

struct EvalOptions {
  ModelOptions model;
  AskOptions ask;
  JobOptions job;
  CaseOptions cases;
  CascadeOptions cascade;
  std::optional<std::filesystem::path> compare;
  std::optional<double> min_pass_rate;
};

// The local engine is deterministic, so such runs would only narrow the interval falsely.
void refuse_identical_runs(const EvalOptions& options, const Request& request) {
  if (options.cases.runs == 1 || !options.model.upstreams.empty()) return;
  if (!request.answer_choices.empty()) {
    throw bad_input(
        "--runs {} would make copies of one answer, since choices are scored and not drawn; leave it out, or give "
        "--free-text and a --temperature above 0",
        options.cases.runs);
  }
  const Sampling& sampling = request.sampling;
  if (sampling.temperature == 0 || sampling.top_k == 1 || sampling.top_p == 0 || sampling.min_p == 1) {
    throw bad_input(
        "--runs {} would make copies of one greedy answer; leave it out, or give a --temperature above 0 and more "
        "than one token to draw from",
        options.cases.runs);
  }
}

void refuse_cases_among_results(const std::string& cases, const std::filesystem::path& out) {
  for (const char* name : {kEvalResultsName, kEvalSummaryName}) {
    if (std::error_code absent; std::filesystem::equivalent(cases, out / name, absent)) {
      throw bad_input("{}: would be replaced by the results; give another --out", cases);
    }
  }
}

std::string some_names(const std::vector<std::string>& names) {
  constexpr std::size_t kMostShown = 3;
  std::string text = with_commas(names.size());
  for (std::size_t i = 0; i < std::min(names.size(), kMostShown); ++i)
    text += (i == 0 ? ": " : ", ") + in_quotes(names[i]);
  return names.size() > kMostShown ? text + ", ..." : text;
}

std::vector<std::string> commonest_mistakes(const std::vector<ClassResult>& classes) {
  std::vector<std::pair<std::size_t, std::string>> mistakes;
  for (const ClassResult& expected : classes) {
    for (std::size_t answer = 0; answer < expected.answered.size(); ++answer) {
      const std::size_t count = expected.answered[answer];
      const bool is_choice = answer < classes.size();
      if (count == 0 || (is_choice && &classes[answer] == &expected)) continue;
      mistakes.emplace_back(count, fmt::format("{} as {} ({})", in_quotes(expected.name),
                                               is_choice ? in_quotes(classes[answer].name) : "no choice", count));
    }
  }
  std::ranges::stable_sort(mistakes, std::greater(), [](const auto& mistake) { return mistake.first; });
  std::vector<std::string> texts(std::min<std::size_t>(mistakes.size(), 3));
  for (std::size_t i = 0; i < texts.size(); ++i) texts[i] = mistakes[i].second;
  return texts;
}

void print_eval_summary(const EvalSummary& summary, const std::filesystem::path& out) {
  std::string text;
  const auto line = [&](std::string_view name, const std::string& value) {
    text += fmt::format("{:<22}{}\n", name, value);
  };
  const auto rate_text = [](const std::optional<Rate>& rate) {
    return rate ? fmt::format("{} (95% interval: {})", percent_text(rate->value), interval_text(*rate)) : "none";
  };
  const PassRates::Summary& rates = summary.rates;
  line("cases", with_commas(rates.cases));
  line("runs",
       fmt::format("{}: {} passed, {} wrong, {}", with_commas(rates.runs.runs()), with_commas(rates.runs.passed),
                   with_commas(rates.runs.failed), count_of(rates.runs.errors, "error")));
  line("pass rate over cases", rate_text(rates.over_cases));
  line("pass rate over runs", rate_text(rates.over_runs));
  if (summary.runs_per_case > 1) line("flaky cases", some_names(summary.flaky));
  if (const std::vector<std::string> mistakes = commonest_mistakes(summary.classes); !mistakes.empty()) {
    line("commonest mistakes", fmt::to_string(fmt::join(mistakes, ", ")));
  }
  if (const CaseCost& cost = summary.cost; cost.seconds) {
    line("cost of a case", fmt::format("{:.2f} s, {:.0f} tokens in, {:.0f} out", *cost.seconds, cost.prompt_tokens,
                                       cost.completion_tokens));
  }
  if (const std::optional<Comparison>& comparison = summary.comparison) {
    line("against", fmt::format("{}: {}", comparison->baseline, comparison->verdict()));
    line("  before", rate_text(comparison->before.rate()));
    line("  fixed", some_names(comparison->fixed));
    line("  broken", some_names(comparison->broken));
    line("  unchanged", with_commas(comparison->unchanged));
    if (comparison->unmatched > 0) line("  not in both", with_commas(comparison->unmatched));
  }
  line("report", (out / kEvalReportName).string());
  print_result(text);
}

int eval_exit_code(const EvalSummary& summary, const std::optional<double>& least) {
  int code = 0;
  if (summary.first_error) {
    print_note(fmt::format("the rates leave out {}, which --retry-failed asks again; the first is {}",
                           count_of(summary.rates.runs.errors, "error"), *summary.first_error));
    code = kExitFailed;
  }
  // The tolerance keeps rounding error from failing a rate that equals the minimum.
  const std::optional<Rate>& rate = summary.rates.over_cases;
  if (least && rate && rate->value + 1e-9 < *least) {
    print_note(fmt::format("the pass rate over cases, {:.6g}, is below --min-pass-rate {}", rate->value, *least));
    code = kExitFailed;
  }
  return code;
}

int evaluate(const EvalOptions& options, const std::stop_token& stop) {
  const std::filesystem::path& out = options.job.out;
  const std::optional<Baseline> baseline =
      options.compare ? std::optional(read_baseline(*options.compare)) : std::nullopt;

  SourceOptions selection = source_options(options.job.source, options.ask);
  selection.likely_columns = EvalCases::likely_columns();
  selection.allows_text_only = true;
  CaseOptions case_options = options.cases;
  case_options.request = options.ask.make_request();
  CascadeOptions cascade_options = options.cascade;
  cascade_options.label_column = case_options.expected_column;
  cascade_options.seed = options.ask.seed;
  const std::unique_ptr<Cascade> cascade = Cascade::open(cascade_options, options.model, case_options.request, stop);
  if (cascade) std::ranges::for_each(cascade->notes(), print_note);
  case_options.limit = std::exchange(selection.limit, std::nullopt);
  if (case_options.expected_column) selection.likely_columns.push_back(*case_options.expected_column);

  const std::unique_ptr<Source> source = open_source(selection, stop);
  source->check_output(out);
  refuse_cases_among_results(source->name(), out);
  for (const std::string& note : source->notes()) print_note(note);
  const EvalCases cases(*source, std::move(case_options), stop);
  refuse_identical_runs(options, cases.request());
  for (const std::string& note : cases.notes()) print_note(note);

  std::optional<CascadeWork> cascade_work;
  if (cascade) cascade_work.emplace(cascade_work_of(cases, stop));

  Journal journal(out / kJournalName, "eval");
  JobPlan plan = options.job.plan(options.model);
  JobModel model(options.model, plan.run.window, stop);
  const auto agree = [&](ModelLookup lookup) {
    const Settings stored = journal.settings();
    Settings settings = cases.settings();
    settings.merge(cascade ? cascade->settings(model, stored, lookup) : model.settings(stored, lookup));
    journal.agree(settings);
  };
  if (cascade) Cascade::mark_plain_job(journal);
  agree(ModelLookup::at_hand);
  const std::uint64_t seed = journal.agree_on_seed(options.ask.seed);
  journal.list([&](const ItemVisitor& visit) { cases.scan(visit, stop); });
  if (options.job.retry_failed) journal.retry_failed();

  // The answers so far are written out even if the run halts. Scoring alone needs no model.
  std::exception_ptr ended_early;
  if (cascade ? options.job.retry_failed || !cascade->is_finished(journal) : journal.counts().pending() > 0) {
    keep_memory_flat();
    agree(ModelLookup::download);
    JobBar bar;
    plan.run.on_progress = std::bind_front(&JobBar::update, &bar);
    try {
      if (cascade_work) {
        cascade_work->question.backend = std::bind_front(&JobModel::backend, &model);
        cascade->run(journal, *cascade_work, plan, stop);
      } else {
        ask_cases(journal, cases, seed, submit_to(model.backend()), plan.run, stop);
      }
    } catch (const Error&) {
      if (journal.counts().finished() == 0) throw;
      ended_early = std::current_exception();
    }
  }

  const EvalSummary summary = write_evaluation(out, journal, cases, baseline, stop);
  print_eval_summary(summary, out);
  std::ranges::for_each(summary.notices, print_note);
  if (summary.cascade) {
    std::ranges::for_each(summary.cascade->lines(), print_note);
    for (const std::string& warning : summary.cascade->warnings()) print_note("warning: " + warning);
  }
  for (const std::string& warning : eval_warnings(summary)) print_note(warning);
  if (ended_early) std::rethrow_exception(ended_early);
  return eval_exit_code(summary, options.min_pass_rate);
}

}  // namespace

Command add_eval(CLI::App& app) {
  const auto owner = std::make_shared<EvalOptions>();
  EvalOptions& options = *owner;
  CaseOptions& cases = options.cases;
  CLI::App& command = *app.add_subcommand("eval", "Score a model on labelled cases, and write a report");
  add_argument(command, "CASES", options.job.source.location,
               "A table with a column of expected answers, or a folder with a folder for each class");
  command.add_option("--prompt", cases.prompt, "The question, in which {column} stands for a cell of the table");
  add_job_options(command, options.job);
  command.get_option("--out")->required();
  command.get_option("--limit")->description("Take only N cases: a table's first, or evenly from the class folders");
  add_number(command, "--runs", cases.runs, std::size_t{1}, kMaxRunsPerCase, "Ask each case N times (default: 1)");
  add_value(command, "--expected-column", cases.expected_column, "NAME",
            "The column of right answers (default: found by name)");
  add_parsed(
      command, "--scorer", [&cases](const std::string& given) { cases.scorer = ScorerSpec::parse(given); }, "KIND",
      "choice, exact, words, substring, regex, number[:TOLERANCE] or json[:FIELD] (default: by the kind of answer)");
  command.add_flag("--free-text", cases.free_text, "Let the model write, and look for the choices in its answer");
  add_value(command, "--compare", options.compare, "DIR", "Compare, case by case, with the result in this folder");
  add_number(command, "--min-pass-rate", options.min_pass_rate, 0.0, 1.0,
             "Exit with 1 if the pass rate over cases is below this, such as 0.9");
  add_cascade_options(command, options.cascade);
  add_model_options(command, options.model);
  add_ask_options(command, options.ask);
  command.footer(
      "Examples:\n"
      "  ommat eval clothing/ --prompt \"Which garment is this?\" --out results/\n"
      "  ommat eval cases.csv --runs 5 --temperature 0.7 --out sampled/ --compare greedy/");
  return {&command, [owner](const std::stop_token& stop) { return evaluate(*owner, stop); }};
}

}  // namespace ommat
