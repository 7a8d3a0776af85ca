#pragma once

#include <array>
#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "eval/eval.h"
#include "reports/writer.h"

namespace ommat {

// The page about an evaluation, with a row for each case.
class EvalReport {
 public:
  EvalReport(const EvalCases& cases, const Settings& settings);

  void add(const CaseResult& result);

  // Once. A thumbnail's key is its case's position.
  void write(const std::filesystem::path& path, const EvalSummary& summary, const ThumbnailSource& thumbnails,
             const std::stop_token& stop);

 private:
  const EvalCases& cases_;
  ReportWriter writer_;
  std::array<MeanRate, kCertaintyBands> bands_{};
};

// What a reader of the rates should know, a sentence or two each.
std::vector<std::string> eval_warnings(const EvalSummary& summary);

}  // namespace ommat
