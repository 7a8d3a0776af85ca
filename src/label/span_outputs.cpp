#include "label/span_outputs.h"

#include "base/clock_time.h"
#include "label/spans.h"
#include "reports/text.h"
#include "tables/row_writer.h"

namespace ommat {
namespace {

constexpr std::size_t kSpansShown = 12;

std::string span_line(const Span& span, bool names_prompt) {
  constexpr std::size_t kMostBytes = 80;
  const auto shown = [](const std::string& text) {
    return without_control_characters(clip_text(text, kMostBytes), '?');
  };
  return fmt::format("{}  {}-{}  {}{}", shown(span.source), format_clock(span.start), format_clock(span.end),
                     shown(span.answer), names_prompt ? fmt::format(" (prompt {})", span.prompt + 1) : "");
}

}  // namespace

SpanTally write_spans(const Labeller& labeller, const Journal& journal, const std::filesystem::path& out) {
  using Type = OutputColumn::Type;
  const std::filesystem::path file = out / kSpansFile;
  if (!has_spans(labeller)) return {};
  const bool is_dataset = labeller.source().is_dataset();
  const bool has_prompts = labeller.questions().prompts.size() > 1;
  std::vector<OutputColumn> columns{{"source"}, {"answer"}, {"start", Type::real}, {"end", Type::real}};
  if (is_dataset) columns.insert(columns.end(), {{"episode_index", Type::integer}, {"camera"}});
  if (has_prompts) columns.push_back({"prompt", Type::integer});
  const std::unique_ptr<RowWriter> writer = open_parquet_writer(file, columns, journal.counts().pending());

  SpanTally tally;
  std::size_t spans = 0;
  std::size_t vague = 0;
  for_each_span(labeller, journal, [&](const Span& span) {
    OutputRow row{span.source, span.answer, span.start, span.end};
    if (is_dataset) row.insert(row.end(), {cell_or_null(span.episode_index), cell_or_null(span.camera)});
    if (has_prompts) row.emplace_back(static_cast<std::int64_t>(span.prompt + 1));
    writer->add(row);
    if (++spans <= kSpansShown) tally.lines.push_back(span_line(span, has_prompts));
    vague += span.is_start_vague ? 1 : 0;
  });
  writer->finish();

  tally.lines.push_back(
      fmt::format("{}{}: {}", count_of(spans, "span"), spans > kSpansShown ? " in all" : "", file.string()));
  if (vague > 0) {
    tally.notice = fmt::format("{} {} between spans could not be narrowed, and may be late by a whole step",
                               with_commas(vague), vague == 1 ? "boundary" : "boundaries");
  }
  return tally;
}

}  // namespace ommat
