#include "reports/label_report.h"

#include <algorithm>

#include "base/ascii.h"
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

PageChart LabelReport::answer_chart() const {
  PageChart chart{"Answers", "Each answer's share, with the 95% interval that holds if the items are a sample.",
                  "answer"};
  std::vector<std::pair<std::string, std::size_t>> commonest(counts_.begin(), counts_.end());
  std::ranges::stable_sort(commonest, std::greater(), [](const auto& entry) { return entry.second; });
  // Free text that never repeats makes no chart.
  if (totals_.answered == 0 || (writer_.heading().choices.empty() && commonest.front().second == 1)) return chart;

  commonest.resize(std::min(commonest.size(), kMaxAnswerBars));
  std::size_t others = totals_.answered;
  for (const auto& [answer, count] : commonest) {
    chart.bars.push_back(share_bar(answer, count, totals_.answered, true));
    others -= count;
  }
  if (others > 0) chart.bars.push_back(share_bar("All others", others, totals_.answered, false));
  return chart;
}

PageChart LabelReport::certainty_chart() const {
  PageChart chart{"Certainty", "Items by the probability of their answer among the choices."};
  for (std::size_t band = 0; band < kCertaintyBands && totals_.scored > 0; ++band) {
    chart.bars.push_back(share_bar(certainty_band_name(band), bands_.at(band), totals_.scored, false));
  }
  return chart;
}

LabelReport::LabelReport(ReportHeading heading) : writer_(std::move(heading)) {
  for (const std::string& choice : writer_.heading().choices) counts_[choice] = 0;
}

void LabelReport::add(const ReportRow& row) {
  PageRow shown{.key = row.key, .id = row.id, .prompt = row.prompt};
  if (row.error) {
    ++totals_.failed;
    shown.urgency = 2;
    shown.tags = {"failed"};
    shown.answers = {{.text = *row.error, .outcome = Outcome::error}};
    return writer_.add(shown);
  }

  ++totals_.answered;
  const std::string_view answer = ascii::trim(row.answer);
  std::string group = answer.empty() ? "(empty)" : clip_text(answer, kMaxAnswerChoiceBytes);
  if (counts_.size() < kMaxCountedAnswers || counts_.contains(group)) ++counts_[group];
  shown.answers = {{std::string(answer), std::move(group)}};
  if (row.reason == FinishReason::length) {
    ++totals_.cut;
    shown.urgency = 1;
    shown.tags.emplace_back("cut short");
  }
  if (row.choice_scores) {
    ++totals_.scored;
    ++bands_.at(certainty_band(*row.choice_scores));
    certainty_sum_ += certainty_of(*row.choice_scores);
    mass_sum_ += row.choice_scores->mass;
    shown.choice_scores = row.choice_scores;
    if (row.choice_scores->mass < kLowChoicesMass) {
      ++totals_.low_mass;
      shown.tags.emplace_back("low mass");
    }
  }
  writer_.add(shown);
}

void LabelReport::write(const std::filesystem::path& path, const ThumbnailSource& thumbnails,
                        const std::stop_token& stop) {
  PageOverview page{
      .kind = "Labels", .noun = "items", .assumed = assumed_, .charts = {answer_chart(), certainty_chart()}};
  page.figures = {{"Answered", with_commas(totals_.answered)}, {"Failed", with_commas(totals_.failed)}};
  if (totals_.scored > 0) {
    const auto mean = [&](double sum) { return percent_text(sum / static_cast<double>(totals_.scored)); };
    page.figures.push_back({"Mean certainty", mean(certainty_sum_), "the answer's probability"});
    page.figures.push_back({"Probability mass of the choices", mean(mass_sum_), "the rest went to other words"});
  }
  if (const std::size_t left = writer_.heading().unfinished; left > 0) {
    page.figures.push_back({"Still to do", with_commas(left)});
    page.notes.emplace_back("The job is unfinished. The same command carries on with it.");
  }
  if (totals_.low_mass > 0) page.notes.push_back(low_mass_note(totals_.low_mass));
  if (totals_.cut > 0)
    page.figures.push_back({"Cut short", with_commas(totals_.cut), fmt::format("by {}", option::kMaxTokens)});
  writer_.write(path, page, thumbnails, stop);
}

}  // namespace ommat
