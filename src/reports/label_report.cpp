#include "reports/label_report.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/ascii.h"
#include "reports/text.h"
#include "reports/writer.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxCountedAnswers = 10'000;
constexpr std::size_t kMaxAnswerBars = 12;

PageBar share_bar(std::string name, std::size_t count, std::size_t of, bool filters) {
  const Rate share = wilson_interval(static_cast<double>(count) / static_cast<double>(of), of);
  return {std::move(name), share, with_commas(count), filters};
}

}  // namespace

struct LabelReport::State {
  explicit State(ReportHeading heading) : writer(std::move(heading)) {}

  [[nodiscard]] PageChart answer_chart() const {
    PageChart chart{"Answers", "Each answer's share, with the 95% interval that holds if the items are a sample.",
                    "answer"};
    std::vector<std::pair<std::string, std::size_t>> commonest(counts.begin(), counts.end());
    std::ranges::stable_sort(commonest, std::greater(), [](const auto& entry) { return entry.second; });
    // Free text that never repeats makes no chart.
    if (answered == 0 || (writer.heading().choices.empty() && commonest.front().second == 1)) return chart;

    commonest.resize(std::min(commonest.size(), kMaxAnswerBars));
    std::size_t others = answered;
    for (const auto& [answer, count] : commonest) {
      chart.bars.push_back(share_bar(answer, count, answered, true));
      others -= count;
    }
    if (others > 0) chart.bars.push_back(share_bar("All others", others, answered, false));
    return chart;
  }

  [[nodiscard]] PageChart certainty_chart() const {
    PageChart chart{"Certainty", "Items by the probability of their answer among the choices."};
    for (std::size_t band = 0; band < kCertaintyBands && scored > 0; ++band) {
      chart.bars.push_back(share_bar(certainty_band_name(band), bands.at(band), scored, false));
    }
    return chart;
  }

  [[nodiscard]] PageOverview overview() const {
    PageOverview page{.kind = "Labels", .noun = "items", .charts = {answer_chart(), certainty_chart()}};
    page.figures = {{"Answered", with_commas(answered)}, {"Failed", with_commas(failed)}};
    if (scored > 0) {
      const auto mean = [&](double sum) { return percent_text(sum / static_cast<double>(scored)); };
      page.figures.push_back({"Mean certainty", mean(certainty_sum), "the answer's probability"});
      page.figures.push_back({"Belief in the choices", mean(mass_sum), "the rest went to other words"});
    }
    if (const std::size_t left = writer.heading().unfinished; left > 0) {
      page.figures.push_back({"Still to do", with_commas(left)});
      page.notes.emplace_back("The job is unfinished. The same command carries on with it.");
    }
    if (low_mass > 0) page.notes.push_back(low_mass_note(low_mass));
    if (cut > 0) page.figures.push_back({"Cut short", with_commas(cut), "by --max-tokens"});
    return page;
  }

  ReportWriter writer;
  std::map<std::string, std::size_t> counts;
  std::array<std::size_t, kCertaintyBands> bands{};
  std::size_t answered = 0;
  std::size_t failed = 0;
  std::size_t cut = 0;
  std::size_t scored = 0;
  std::size_t low_mass = 0;
  double certainty_sum = 0;
  double mass_sum = 0;
};

LabelReport::LabelReport(ReportHeading heading) : state_(std::make_unique<State>(std::move(heading))) {
  for (const std::string& choice : state_->writer.heading().choices) state_->counts[choice] = 0;
}

LabelReport::~LabelReport() = default;

void LabelReport::add(const ReportRow& row) {
  State& state = *state_;
  PageRow shown{.key = row.key, .id = row.id, .prompt = row.prompt};
  if (row.error) {
    ++state.failed;
    shown.urgency = 2;
    shown.tags = {"failed"};
    shown.answers = {{.text = *row.error, .outcome = Outcome::error}};
    return state.writer.add(shown);
  }

  ++state.answered;
  const std::string_view answer = ascii::trim(row.answer);
  std::string group = answer.empty() ? "(empty)" : clip_text(answer, kMaxAnswerChoiceBytes);
  if (state.counts.size() < kMaxCountedAnswers || state.counts.contains(group)) ++state.counts[group];
  shown.answers = {{std::string(answer), std::move(group)}};
  if (row.reason == FinishReason::length) {
    ++state.cut;
    shown.urgency = 1;
    shown.tags.emplace_back("cut short");
  }
  if (row.choice_scores) {
    ++state.scored;
    ++state.bands.at(certainty_band(*row.choice_scores));
    state.certainty_sum += certainty_of(*row.choice_scores);
    state.mass_sum += row.choice_scores->mass;
    shown.choice_scores = row.choice_scores;
    if (row.choice_scores->mass < kLowChoicesMass) {
      ++state.low_mass;
      shown.tags.emplace_back("low belief");
    }
  }
  state.writer.add(shown);
}

void LabelReport::write(const std::filesystem::path& path, const ThumbnailSource& thumbnails,
                        const std::stop_token& stop) {
  state_->writer.write(path, state_->overview(), thumbnails, stop);
}

}  // namespace ommat
