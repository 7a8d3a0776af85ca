#include "label/outputs.h"

#include "admission/preview.h"
#include "base/clock_time.h"
#include "base/option.h"
#include "journal/job.h"
#include "label/final_labels.h"
#include "label/markdown_files.h"
#include "label/table.h"
#include "reports/notices.h"

namespace ommat {
namespace {

std::vector<std::unique_ptr<RowWriter>> open_label_writers(const LabelTable& table, const std::filesystem::path& out,
                                                           const std::set<LabelExport>& exports,
                                                           std::int64_t unfinished) {
  std::vector<std::unique_ptr<RowWriter>> writers;
  writers.push_back(open_parquet_writer(out / "labels.parquet", table.columns(), unfinished));
  if (const auto file = out / "labels.csv"; exports.contains(LabelExport::csv) || std::filesystem::exists(file)) {
    writers.push_back(open_csv_writer(file, table.columns()));
  }
  if (const auto file = out / "labels.jsonl";
      exports.contains(LabelExport::json_lines) || std::filesystem::exists(file)) {
    writers.push_back(open_json_lines_writer(file, table.columns()));
  }
  return writers;
}

ReportHeading label_heading(const Labeller& labeller, Settings settings, std::int64_t unfinished) {
  ReportHeading heading{
      .source = labeller.source().name(),
      .settings = {{"Model", settings[option::kModel.flag]}, {"Embedder", settings[option::kEmbedder.flag]}},
      .are_choices_named = labeller.questions().names_all_choices(),
      .unfinished = static_cast<std::size_t>(unfinished)};
  const LabelQuestions& questions = labeller.questions();
  for (std::size_t i = 0; i < questions.prompts.size(); ++i) {
    heading.questions.push_back({questions.prompts[i], questions.choices(i)});
    heading.settings.emplace_back(questions.prompts.size() > 1 ? fmt::format("Prompt {}", i + 1) : "Prompt",
                                  questions.prompts[i]);
  }
  for (const auto& [title, name] :
       {std::pair("System prompt", option::kSystem.flag), std::pair("Detail", option::kDetail.flag),
        std::pair("Precision", option::kPrecision.flag), std::pair("Seed", option::kSeed.flag)}) {
    if (!settings[name].empty()) heading.settings.emplace_back(title, settings[name]);
  }
  return heading;
}

}  // namespace

LabelTally write_label_outputs(const Labeller& labeller, const Journal& journal, const std::filesystem::path& out,
                               const std::set<LabelExport>& exports, const std::stop_token& stop) {
  const LabelTable table(labeller.questions(), labeller.source());
  LabelTally tally{
      .counts = journal.counts(), .notices = notice_lines(journal), .cascade = stored_cascade_summary(journal)};
  SpanTally spans = write_spans(labeller, journal, out);
  tally.spans = std::move(spans.lines);
  if (spans.notice) tally.notices.push_back(*spans.notice);
  const std::vector<std::unique_ptr<RowWriter>> writers =
      open_label_writers(table, out, exports, tally.counts.pending());
  LabelReport report(label_heading(labeller, journal.settings(), tally.counts.pending()));
  report.set_cascade(tally.cascade);
  for (const std::string& note : labeller.source().notes()) report.add_note(note);
  for (const std::string& note : skipped_notes(journal)) report.add_note(note);
  for (const std::string& notice : tally.notices) report.add_note(notice);

  std::optional<MarkdownFiles> documents;
  if (labeller.questions().markdown) documents.emplace(journal, out);
  const auto add_row = [&](const JobItem& item, const std::vector<Label>& labels,
                           const std::optional<std::string>& error) {
    const OutputRow row = table.row(item, labels, error);
    for (const std::unique_ptr<RowWriter>& writer : writers) writer->add(row);
    if (documents) documents->add(item, labels);

    if (!tally.first_error) tally.first_error = error;
    ReportRow shown{.key = static_cast<std::uint64_t>(item.position), .id = item.id, .error = error};
    if (item.timestamp) shown.id += " at " + format_clock(*item.timestamp);
    for (const Label& label : labels) {
      shown.answers.push_back(
          {label.answer, label.reason, label.choice_scores, label.answered_by == AnsweredBy::model});
    }
    report.add(shown);
  };
  if (const std::size_t outdated = for_each_final_label(labeller, journal, add_row); outdated > 0) {
    report.add_note(tally.notices.emplace_back(note_on_outdated_checks(outdated)));
  }
  for (const std::unique_ptr<RowWriter>& writer : writers) writer->finish();
  if (documents) tally.markdown_files = documents->finish();
  tally.answers = report.totals();
  const auto thumbnail = [&](std::uint64_t position) {
    const JobItem item = journal.item_at(static_cast<std::int64_t>(position)).value();
    return preview_of(labeller.source().media(item, stop), kMaxThumbnailSide, stop);
  };
  report.write(out / "report.html", thumbnail, stop);
  return tally;
}

}  // namespace ommat
