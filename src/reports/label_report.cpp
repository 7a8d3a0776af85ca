#include "reports/label_report.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/events.h"
#include "base/option.h"
#include "reports/text.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxCountedAnswers = 10'000;
constexpr std::size_t kMaxAnswerBars = 12;

PageBar share_bar(std::string name, std::size_t count, std::size_t of, bool filters) {
  const Rate share = wilson_interval(static_cast<double>(count) / static_cast<double>(of), of);
  return {std::move(name), share, with_commas(count), filters};
}

}  // namespace

PageChart LabelReport::answer_chart(std::size_t prompt) const {
  PageChart chart{"Answers", "Each answer's share, with the 95% interval that holds if the items are a sample.",
                  prompt == 0 ? "answer" : fmt::format("answer_{}", prompt + 1)};
  const std::map<std::string, std::size_t>& counts = counts_[prompt].by_answer;
  std::vector<std::pair<std::string, std::size_t>> commonest(counts.begin(), counts.end());
  std::ranges::stable_sort(commonest, std::greater(), [](const auto& entry) { return entry.second; });
  // Free text that never repeats makes no chart.
  const bool is_free = writer_.heading().questions[prompt].choices.empty();
  if (answered_ == 0 || commonest.empty() || (is_free && commonest.front().second == 1)) return chart;

  commonest.resize(std::min(commonest.size(), kMaxAnswerBars));
  std::size_t others = answered_;
  for (const auto& [answer, count] : commonest) {
    chart.bars.push_back(share_bar(answer, count, answered_, true));
    others -= count;
  }
  if (others > 0) chart.bars.push_back(share_bar("All others", others, answered_, false));
  return chart;
}

PageChart LabelReport::certainty_chart(std::size_t prompt) const {
  PageChart chart{"Certainty", "Items by the probability of their answer among the choices."};
  const AnswerCounts& counts = counts_[prompt];
  for (std::size_t band = 0; band < kCertaintyBands && counts.scored > 0; ++band) {
    chart.bars.push_back(share_bar(certainty_band_name(band), counts.by_certainty.at(band), counts.scored, false));
  }
  return chart;
}

void LabelReport::describe_answers(std::size_t prompt, PageOverview& page) const {
  const bool is_one_of_several = counts_.size() > 1;
  const std::string which = is_one_of_several ? fmt::format(", prompt {}", prompt + 1) : "";
  for (PageChart chart : {answer_chart(prompt), certainty_chart(prompt)}) {
    chart.title += which;
    if (is_one_of_several) chart.prompt = writer_.heading().questions[prompt].prompt;
    page.charts.push_back(std::move(chart));
  }
  const AnswerCounts& counts = counts_[prompt];
  if (counts.scored == 0) return;
  const auto mean = [](double sum, std::size_t count) { return percent_text(sum / static_cast<double>(count)); };
  page.figures.push_back(
      {"Mean certainty" + which, mean(counts.certainty_sum, counts.scored), "the answer's probability"});
  if (counts.with_mass == 0) return;
  page.figures.push_back({"Probability mass of the choices" + which, mean(counts.mass_sum, counts.with_mass),
                          "the rest went to other words"});
}

LabelReport::LabelReport(ReportHeading heading) : writer_(std::move(heading)) {
  for (const ReportQuestion& question : writer_.heading().questions) {
    AnswerCounts& counts = counts_.emplace_back();
    for (const std::string& choice : question.choices) counts.by_answer[choice] = 0;
  }
}

PageReply LabelReport::count(const ReportAnswer& answer, AnswerCounts& counts) {
  const std::string_view text = ascii::trim(answer.text);
  std::string group = text.empty() ? "(empty)" : clip_text(text, kMaxAnswerChoiceBytes);
  if (counts.by_answer.size() < kMaxCountedAnswers || counts.by_answer.contains(group)) ++counts.by_answer[group];
  if (is_cut_short(answer.reason)) ++totals_.cut;
  if (answer.reason == FinishReason::repetition) ++totals_.looped;
  if (const std::optional<ChoiceScores>& scores = answer.choice_scores) {
    ++totals_.scored;
    ++counts.scored;
    ++counts.by_certainty.at(certainty_band(*scores));
    counts.certainty_sum += certainty_of(*scores);
    counts.with_mass += answer.is_by_model ? 1 : 0;
    counts.mass_sum += answer.is_by_model ? scores->mass : 0;
    if (scores->mass < kLowChoicesMass) ++totals_.low_mass;
  }
  return {.answers = {{std::string(text), std::move(group)}}, .choice_scores = answer.choice_scores};
}

void LabelReport::add(const ReportRow& row) {
  PageRow shown{.key = row.key, .id = row.id};
  if (row.error) {
    ++failed_;
    shown.urgency = 2;
    shown.tags = {"failed"};
    shown.replies = {{.answers = {{.text = *row.error, .outcome = Outcome::error}}}};
    return writer_.add(shown);
  }

  ++answered_;
  const LabelTotals before = totals_;
  for (std::size_t i = 0; i < row.answers.size(); ++i) shown.replies.push_back(count(row.answers[i], counts_.at(i)));
  if (totals_.cut > before.cut) {
    shown.urgency = 1;
    shown.tags.emplace_back("cut short");
  }
  if (totals_.low_mass > before.low_mass) shown.tags.emplace_back("low mass");
  writer_.add(shown);
}

void LabelReport::write(const std::filesystem::path& path, const ThumbnailSource& thumbnails,
                        const std::stop_token& stop) {
  PageOverview page{.kind = "Labels", .noun = "items", .assumed = assumed_};
  page.figures = {{"Answered", with_commas(answered_)}, {"Failed", with_commas(failed_)}};
  for (std::size_t prompt = 0; prompt < counts_.size(); ++prompt) describe_answers(prompt, page);
  if (cascade_) cascade_->add_to(page);
  if (const std::size_t left = writer_.heading().unfinished; left > 0) {
    page.figures.push_back({"Still to do", with_commas(left)});
    page.notes.emplace_back("The job is unfinished. The same command carries on with it.");
  }
  if (totals_.low_mass > 0) page.notes.push_back(low_mass_note(totals_.low_mass, writer_.heading().are_choices_named));
  if (totals_.cut > 0)
    page.figures.push_back({"Cut short", with_commas(totals_.cut),
                            fmt::format("by {}{}", option::kMaxTokens, totals_.looped > 0 ? " or a loop" : "")});
  writer_.write(path, page, thumbnails, stop);
}

}  // namespace ommat
