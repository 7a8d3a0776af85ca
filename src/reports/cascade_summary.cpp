#include "reports/cascade_summary.h"

#include <algorithm>

#include "base/json.h"
#include "base/option.h"
#include "reports/text.h"

namespace ommat {
namespace {

constexpr const char* kCascadeNote = "cascade.summary";

// Calls `visit` with the stored name and the member of each part.
template <typename Summary, typename Visitor>
void for_each_part(Summary& summary, Visitor visit) {
  visit("items", summary.items);
  visit("examples", summary.examples);
  visit("copies", summary.copies);
  visit("questions", summary.questions);
  visit("refused", summary.refused);
  visit("overruled", summary.overruled);
  visit("embedded", summary.audit.items);
  visit("known", summary.audit.known);
  visit("known_matches", summary.audit.known_matches);
  visit("sampled", summary.audit.sampled);
  visit("sampled_matches", summary.audit.sampled_matches);
  visit("compared", summary.judge.items);
  visit("agreed", summary.judge.agreed);
  visit("commonest", summary.commonest);
  visit("commonest_by_model", summary.judge.by_judge);
  visit("commonest_by_embedder", summary.judge.by_embedder);
  visit("kappa", summary.judge.kappa);
  visit("trials", summary.trials);
  visit("model_right", summary.judge_right);
  visit("embedder_right", summary.embedder_right);
}

std::size_t calls_saved(const CascadeSummary& summary) {
  return summary.items - std::min(summary.items, summary.questions);
}

std::string share_saved(const CascadeSummary& summary) {
  return percent_text(static_cast<double>(calls_saved(summary)) / static_cast<double>(summary.items));
}

std::string trials_text(const CascadeSummary& summary) {
  return fmt::format("on {} the model was right {} times and the embedder {}, and they are weighed by that",
                     count_of(summary.trials, "example"), summary.judge_right, summary.embedder_right);
}

std::optional<std::string> judge_warning(const CascadeSummary& summary) {
  const JudgeCheck& judge = summary.judge;
  const std::string next = summary.trials > 0
                               ? trials_text(summary)
                               : fmt::format(
                                     "look at some answers in the report, or let a few true labels decide: add {}, "
                                     "with a higher {}",
                                     option::kExamples, option::kAsk);
  if (judge.is_stuck()) {
    return fmt::format("the model may be stuck on one answer: it said {} to {} of {}, and the embedder to {}; {}",
                       in_quotes(summary.commonest), judge.by_judge, count_of(judge.items, "item"), judge.by_embedder,
                       next);
  }
  if (!judge.is_distant()) return std::nullopt;
  return fmt::format("the model and the embedder disagree on {} of {}, so one of them is poor at this question; {}",
                     judge.items - judge.agreed, count_of(judge.items, "item"), next);
}

}  // namespace

std::optional<Rate> CascadeSummary::measured_agreement() const {
  if (questions == 0 || (audit.sampled == 0 && audit.known < audit.items)) return std::nullopt;
  return audit.share();
}

void CascadeSummary::add_to(PageOverview& page) const {
  for (const std::string& warning : warnings()) page.notes.push_back("Warning: " + warning + ".");
  std::vector<PageFigure>& figures = page.figures;
  if (examples > 0) figures.push_back({"Examples", with_commas(examples), "true labels that were learned from"});
  if (questions == 0) return;
  figures.push_back({"Calls saved", with_commas(calls_saved(*this)),
                     fmt::format("{}; the model got {}", share_saved(*this), count_of(questions, "question"))});
  if (const std::optional<Rate> rate = measured_agreement()) {
    figures.push_back(
        {"Agreement with asking the model about everything", percent_text(rate->value),
         fmt::format("95% interval: {}, from a random audit of {}. Where they differ, either may be right.",
                     interval_text(*rate), count_of(audit.sampled, "item"))});
  }
  if (overruled > 0) {
    figures.push_back({"Overruled", with_commas(overruled), "answers of the model, by a surer embedder"});
  }
}

std::vector<std::string> CascadeSummary::lines() const {
  if (questions == 0) return {};
  std::vector<std::string> lines = {fmt::format("the model got {} for {}, which saved {} ({})",
                                                count_of(questions, "question"), count_of(items, "item"),
                                                count_of(calls_saved(*this), "call"), share_saved(*this))};
  if (const std::optional<Rate> rate = measured_agreement()) {
    lines.push_back(
        fmt::format("agreement with asking it about everything: {} (95% interval: {}; {} audited at random)",
                    percent_text(rate->value), interval_text(*rate), with_commas(audit.sampled)));
  }
  if (trials > 0 && !judge_warning(*this)) lines.push_back(trials_text(*this));
  return lines;
}

std::vector<std::string> CascadeSummary::warnings() const {
  std::vector<std::string> warnings;
  if (questions == 0) return warnings;
  if (std::optional<std::string> warning = judge_warning(*this)) warnings.push_back(*std::move(warning));
  const std::optional<Rate> rate = measured_agreement();
  if (agreement && (!rate || rate->low < *agreement)) {
    warnings.push_back(fmt::format("an agreement of {} was not shown with {}; raise {} to go on",
                                   percent_text(*agreement), count_of(questions, "question"), option::kAsk));
  } else if (!rate) {
    warnings.push_back(fmt::format("no question was left for an audit of these items; raise {} for one", option::kAsk));
  }
  if (refused > 0) {
    warnings.push_back(fmt::format("the model failed on {}, which the embedder answered; {} asks again",
                                   count_of(refused, "item"), option::kRetryFailed));
  }
  return warnings;
}

void store_cascade_summary(Journal& journal, const std::optional<CascadeSummary>& summary) {
  Json json;
  if (summary) for_each_part(*summary, [&json](const char* name, const auto& value) { json[name] = value; });
  if (summary && summary->agreement) json["agreement"] = *summary->agreement;
  journal.set_note(kCascadeNote, to_text(json));
}

std::optional<CascadeSummary> stored_cascade_summary(const Journal& journal) {
  const Json json = parse_json(journal.note(kCascadeNote).value_or("null"), kJournalName);
  if (json.is_null()) return std::nullopt;
  CascadeSummary summary;
  for_each_part(summary, [&json](const char* name, auto& value) { value = json.value(name, value); });
  if (json.contains("agreement")) summary.agreement = json.at("agreement").get<double>();
  return summary;
}

}  // namespace ommat
