#include "eval/files.h"

#include <algorithm>
#include <system_error>

#include "admission/preview.h"
#include "base/ascii.h"
#include "base/file.h"
#include "base/json.h"
#include "base/option.h"
#include "eval/report.h"
#include "tables/row_writer.h"

namespace ommat {
namespace {

constexpr const char* kEvalFormat = "ommat-eval";
constexpr int kEvalVersion = 1;  // of both files

Json rate_json(const std::optional<Rate>& rate) {
  if (!rate) return {{"value", nullptr}, {"low", nullptr}, {"high", nullptr}};
  return {{"value", rate->value}, {"low", rate->low}, {"high", rate->high}};
}

std::vector<OutputColumn> run_columns() {
  using Type = OutputColumn::Type;
  return {{"id"},
          {"run", Type::integer},
          {"outcome"},
          {"expected"},
          {"answer"},
          {"read_as"},
          {"error"},
          {"probability", Type::real},
          {"choices_mass", Type::real},
          {"prompt"},
          {"scorer"},
          {"prompt_tokens", Type::integer},
          {"completion_tokens", Type::integer},
          {"answered_by"}};
}

OutputRow run_row(const EvalCase& asked, const RunResult& run) {
  const auto integer = [](std::size_t number) { return static_cast<std::int64_t>(number); };
  const std::optional<ChoiceScores>& scores = run.choice_scores;
  return {asked.name,
          integer(run.run),
          std::string(kOutcomeNames.at(static_cast<std::size_t>(run.outcome))),
          asked.expected,
          cell_or_null(run.answer),
          cell_or_null(run.read),
          cell_or_null(run.error),
          scores ? certainty_of(*scores) : OutputCell(),
          scores && !run.is_by_embedding ? scores->mass : OutputCell(),
          asked.prompt,
          asked.scorer,
          integer(run.prompt_tokens),
          integer(run.completion_tokens),
          run.answer ? OutputCell(std::string(run.is_by_embedding ? "embedding" : "model")) : OutputCell()};
}

Json classes_json(const std::vector<ClassResult>& classes) {
  Json json = Json::array();
  for (const ClassResult& of_class : classes) {
    Json& entry = json.emplace_back(Json::object());
    entry["name"] = of_class.name;
    entry["cases"] = of_class.rate.cases;
    entry["pass_rate"] = rate_json(of_class.rate.rate());
  }
  return json;
}

Json confusion_json(const std::vector<ClassResult>& classes) {
  Json json;
  for (const ClassResult& of_class : classes) {
    json["labels"].push_back(of_class.name);
    json["counts"].push_back(std::vector(of_class.answered.begin(), of_class.answered.end() - 1));
    json["no_choice"].push_back(of_class.answered.back());
  }
  return json;
}

Json comparison_json(const Comparison& comparison) {
  Json json = Json::object();
  json["baseline"] = comparison.baseline;
  json["before"] = rate_json(comparison.before.rate());
  json["after"] = rate_json(comparison.after.rate());
  json["fixed"] = comparison.fixed;
  json["broken"] = comparison.broken;
  json["unchanged"] = comparison.unchanged;
  json["unmatched"] = comparison.unmatched;
  json["p_value"] = comparison.p_value();
  json["could_be_chance"] = comparison.could_be_chance();
  return json;
}

bool is_local_detail(const std::string& setting) {
  return setting == ModelSettingNames(option::kModel.flag).files ||
         setting == ModelSettingNames(option::kEmbedder.flag).files;
}

Json eval_summary_json(const EvalSummary& summary) {
  const PassRates::Summary& rates = summary.rates;
  Json json = {{"format", kEvalFormat}, {"version", kEvalVersion}};
  json["cases"] = rates.cases;
  json["runs"] = rates.runs.runs();
  json["runs_per_case"] = summary.runs_per_case;
  json["passed"] = rates.runs.passed;
  json["wrong"] = rates.runs.failed;
  json["errors"] = rates.runs.errors;
  json["unfinished"] = summary.unfinished;
  json["pass_rate_over_runs"] = rate_json(rates.over_runs);
  json["pass_rate_over_cases"] = rate_json(rates.over_cases);
  json["flaky"] = summary.flaky;
  json["notices"] = summary.notices;
  json["cost_per_case"] = {{"prompt_tokens", summary.cost.prompt_tokens},
                           {"completion_tokens", summary.cost.completion_tokens},
                           {"seconds", summary.cost.seconds ? Json(*summary.cost.seconds) : Json()}};
  json["classes"] = classes_json(summary.classes);
  json["confusion"] = confusion_json(summary.classes);
  json["comparison"] = summary.comparison ? comparison_json(*summary.comparison) : Json();
  json["settings"] = Json::object();
  for (const auto& [name, value] : summary.settings) {
    if (!value.empty() && !is_local_detail(name)) json["settings"][name] = value;
  }
  return json;
}

void check_eval_version(const std::filesystem::path& path) {
  Json summary = parse_json(as_text(MappedFile(path).bytes()), path.string());
  if (!summary.is_object() || summary["format"] != kEvalFormat || !summary["version"].is_number_integer()) {
    throw bad_input("{}: was not written by ommat eval; give the {} folder of an earlier evaluation", path.string(),
                    option::kOut);
  }
  if (summary["version"] > kEvalVersion) {
    throw bad_input("{}: is of version {}, and this ommat reads version {}; get a newer ommat", path.string(),
                    to_text(summary["version"]), kEvalVersion);
  }
}

}  // namespace

EvalSummary write_evaluation(const std::filesystem::path& folder, const Journal& journal, const EvalCases& cases,
                             const std::optional<Baseline>& baseline, const std::stop_token& stop) {
  const std::unique_ptr<RowWriter> lines = open_json_lines_writer(folder / kEvalResultsName, run_columns());
  EvalReport report(cases, journal.settings());
  EvalSummary summary = score_cases(journal, cases, baseline, [&](const CaseResult& result) {
    for (const RunResult& run : result.runs) lines->add(run_row(result.asked, run));
    report.add(result);
  });
  lines->finish();
  write_file(folder / kEvalSummaryName, as_bytes(to_text(eval_summary_json(summary), /*indent=*/2) + "\n"));
  const auto thumbnail = [&](std::uint64_t position) {
    const JobItem item = journal.item_at(static_cast<std::int64_t>(position)).value();
    return preview_of(cases.source().media(item, stop), kMaxThumbnailSide, stop);
  };
  report.write(folder / kEvalReportName, summary, thumbnail, stop);
  return summary;
}

Baseline read_baseline(const std::filesystem::path& path) {
  std::error_code absent;
  const std::filesystem::path folder = std::filesystem::is_regular_file(path, absent) ? path.parent_path() : path;
  if (!std::filesystem::exists(folder / kEvalSummaryName, absent)) {
    throw bad_input("{}: has no {}; give the {} folder of an earlier evaluation", path.string(), kEvalSummaryName,
                    option::kOut);
  }
  check_eval_version(folder / kEvalSummaryName);

  Baseline baseline{folder.empty() ? "." : folder.string()};
  const std::filesystem::path results = folder / kEvalResultsName;
  const MappedFile file(results);
  std::size_t number = 0;
  for (const std::string_view text : ascii::split(as_text(file.bytes()), '\n')) {
    ++number;
    if (ascii::trim(text).empty()) continue;
    const std::string place = fmt::format("{}, line {}", results.string(), number);
    const Json line = parse_json(text, place);
    const auto named = std::ranges::find(kOutcomeNames, text_at(line, "outcome"));
    if (named == kOutcomeNames.end() || !json_at(line, "id").is_string()) {
      throw bad_input("{}: has no id and outcome; run that evaluation's command again to write it anew", place);
    }
    const auto outcome = static_cast<Outcome>(named - kOutcomeNames.begin());
    if (outcome != Outcome::error) ++baseline.cases[text_at(line, "id")][outcome];
  }
  return baseline;
}

}  // namespace ommat
