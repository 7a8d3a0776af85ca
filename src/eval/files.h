#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>

#include "eval/eval.h"

namespace ommat {

inline constexpr const char* kEvalSummaryName = "summary.json";
inline constexpr const char* kEvalResultsName = "results.jsonl";
inline constexpr const char* kEvalReportName = "report.html";

// Scores what the journal has, finished or not, and writes results.jsonl, summary.json and the report into `folder`.
EvalSummary write_evaluation(const std::filesystem::path& folder, const Journal& journal, const EvalCases& cases,
                             const std::optional<Baseline>& baseline, const std::stop_token& stop);

// From a folder that write_evaluation wrote, or from one of its files. Cases with only errors are left out.
Baseline read_baseline(const std::filesystem::path& path);

}  // namespace ommat
