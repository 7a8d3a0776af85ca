#include "tables/csv_layout.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "tables/csv_record.h"
#include "tables/formats.h"
#include "tables/table.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxTitleRows = 20;
constexpr double kMinFitUnderTitle = 0.8;
constexpr double kMinFitUnderGap = 0.6;  // An empty row is evidence too.

struct SampledRow {
  CsvRecord record;
  std::size_t line = 0;  // from 0
  bool after_gap = false;
};

// The rows that are not empty, up to the first that cannot be read.
std::vector<SampledRow> sample_rows(std::span<const std::string> lines, std::size_t next, char separator) {
  const auto next_line = [&](std::string& line) {
    if (next == lines.size()) return false;
    line = lines[next++];
    return true;
  };
  std::vector<SampledRow> rows;
  bool gap = false;
  while (next < lines.size()) {
    const std::size_t line = next++;
    CsvRecord record = read_csv_record(lines[line], separator, next_line);
    if (!record.error.empty()) break;
    const bool empty = record.width() == 0;
    if (!empty) rows.push_back({std::move(record), line, gap});
    gap = empty;
  }
  return rows;
}

// One way to read the file.
struct LayoutCandidate {
  CsvLayout layout;
  std::size_t known_names = 0;
  bool has_columns = false;
  bool has_separator = false;  // even if only after its one column
  double fit = 0;              // the share of rows that are as wide as the header

  [[nodiscard]] bool beats(const LayoutCandidate& other) const {
    return std::tie(known_names, has_columns, has_separator, fit, other.layout.lines_above_header) >
           std::tie(other.known_names, other.has_columns, other.has_separator, other.fit, layout.lines_above_header);
  }
};

bool is_comment_row(const SampledRow& row) { return row.record.cells[0].starts_with('#'); }

// Skipping rows that are data would lose them, so a header below the first row needs evidence.
bool is_under_title(std::span<const SampledRow> rows, std::size_t index, const LayoutCandidate& candidate) {
  const CsvRecord& header = rows[index].record;
  const auto above = rows.first(index);
  if (candidate.known_names >= 2) return true;
  if (candidate.known_names == 1) {
    return rows[index].after_gap || std::ranges::all_of(above, [&](const SampledRow& row) {
             return row.record.width() == 1 || row.record.width() < header.width() || row.record.spaced ||
                    is_comment_row(row);
           });
  }

  const double min_fit = rows[index].after_gap ? kMinFitUnderGap : kMinFitUnderTitle;
  if (header.width() < 2 || index + 1 == rows.size() || candidate.fit < min_fit) return false;
  if (std::ranges::any_of(header.cells, is_number_like)) return false;
  if (std::ranges::all_of(above, is_comment_row)) return true;
  const bool all_narrow = std::ranges::all_of(above, [&](const SampledRow& row) {
    return row.record.width() == 1 || (rows[index].after_gap && row.record.width() < header.width());
  });
  // Otherwise the first row may be the name of one column, whose cells hold commas.
  const CsvRecord& first = rows[0].record;
  const bool is_phrase = first.cells[0].find_first_of(" :") != std::string::npos;
  return all_narrow && (first.cells.size() > 1 || (!header.spaced && (rows[index].after_gap || is_phrase)));
}

std::optional<LayoutCandidate> best_candidate(std::span<const SampledRow> rows, char separator,
                                              const std::set<std::string>& likely) {
  std::optional<LayoutCandidate> best;
  for (std::size_t i = 0; i < std::min(rows.size(), kMaxTitleRows + 1); ++i) {
    const CsvRecord& header = rows[i].record;
    LayoutCandidate candidate{.layout = {header.cells.size() > 1 ? separator : kNoSeparator, rows[i].line, i > 0},
                              .has_columns = header.width() > 1,
                              .has_separator = header.cells.size() > 1};
    std::set<std::string> known;
    for (const std::string& cell : header.cells) {
      if (std::string key = column_key(cell); likely.contains(key)) known.insert(std::move(key));
    }
    candidate.known_names = known.size();
    const auto below = rows.subspan(i + 1);
    const auto fitting = std::ranges::count_if(below, [&](const SampledRow& row) {
      return row.record.cells.size() == header.cells.size() || row.record.width() == header.width();
    });
    candidate.fit = below.empty() ? 1 : static_cast<double>(fitting) / static_cast<double>(below.size());
    if (i > 0 && !is_under_title(rows, i, candidate)) continue;
    // NumPy writes its header as a comment, so a comment gives way only to a row that could be a header itself.
    if (best && best->known_names == 0 && std::ranges::all_of(rows.first(i), is_comment_row) &&
        std::ranges::none_of(header.cells, names_a_media_file)) {
      best.reset();
    }
    // A header that its rows fit gives way only to one with more known names.
    const bool settled = best && best->has_columns && best->fit >= kMinFitUnderTitle;
    if (!best || (settled ? candidate.known_names > best->known_names : candidate.beats(*best))) best = candidate;
  }
  return best;
}

// Excel's first line, "sep=;".
std::optional<char> declared_separator(std::string_view line) {
  if (line.starts_with('"')) line.remove_prefix(1);
  if (line.size() < 5 || ascii::lower(line.substr(0, 4)) != "sep=") return std::nullopt;
  const bool alone = line.find_first_not_of(std::string{line[4], '"', ' '}, 5) == std::string_view::npos;
  return alone && line[4] != '"' ? std::optional(line[4]) : std::nullopt;
}

bool is_quantity(const std::string& cell) {
  return is_number_like(cell) && cell.find_first_of("0123456789") != std::string::npos;
}

bool is_in_brackets(const std::string& cell) {
  const bool is_enclosed =
      (cell.starts_with('[') && cell.ends_with(']')) || (cell.starts_with('(') && cell.ends_with(')'));
  return is_enclosed && cell.find_first_of("\"',") == std::string::npos;
}

bool is_one_of_words(const std::string& cell, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, column_key(ascii::trim(cell, ":"))) > 0;
}

bool holds_quantities(std::span<const CsvRecord> rows, std::size_t column) {
  std::ptrdiff_t lead = 0;
  for (const CsvRecord& row : rows) {
    if (column < row.cells.size() && !row.cells[column].empty()) lead += is_quantity(row.cells[column]) ? 1 : -1;
  }
  return lead > 0;
}

}  // namespace

// A unit is known by where it stands: it is a short word above numbers, in a row that has no data in other columns.
bool starts_with_units(std::span<const CsvRecord> rows) {
  constexpr std::size_t kMaxUnitBytes = 20;
  if (rows.size() < 2 || rows[0].cells.size() < 2) return false;
  std::size_t above_numbers = 0;
  std::size_t in_brackets = 0;
  bool has_text_column = false;
  for (std::size_t column = 0; column < rows[0].cells.size(); ++column) {
    const std::string& cell = rows[0].cells[column];
    if (cell.size() > kMaxUnitBytes || is_quantity(cell) || names_a_media_file(cell)) return false;
    const bool is_numeric = holds_quantities(rows.subspan(1), column);
    has_text_column = has_text_column || !is_numeric;
    if (cell.empty()) continue;
    if (is_one_of_words(cell, {"na", "n/a", "nan", "null", "none"})) return false;
    const bool is_label = is_one_of_words(cell, {"", "unit", "units", "file", "filename", "path", "url", "text"});
    if (!is_numeric && !is_label && !is_in_brackets(cell)) return false;
    above_numbers += is_numeric ? 1 : 0;
    in_brackets += is_in_brackets(cell) ? 1 : 0;
  }
  return (above_numbers > 0 && has_text_column) || in_brackets >= 2;
}

bool is_number_like(const std::string& cell) {
  return !cell.empty() && cell.find_first_not_of("0123456789+-.,:/ ") == std::string::npos;
}

bool names_a_media_file(const std::string& cell) {
  constexpr std::array<std::string_view, 5> kSuffixes = {".wav", ".mp3", ".flac", ".ogg", ".pdf"};
  const std::string text = ascii::lower(cell);
  return (text.find("://") != std::string::npos && text.find(' ') == std::string::npos) ||
         has_common_media_suffix(text) ||
         std::ranges::any_of(kSuffixes, [&](std::string_view suffix) { return text.ends_with(suffix); });
}

CsvLayout guess_csv_layout(std::span<const std::string> lines, std::span<const std::string> likely_columns,
                           std::string_view separators) {
  std::set<std::string> likely;
  for (const std::string& name : likely_columns) likely.insert(column_key(name));
  likely.erase("");

  const std::optional<char> declared = lines.empty() ? std::nullopt : declared_separator(lines[0]);
  const bool is_markdown_block = !lines.empty() && lines[0].starts_with("```");
  const std::size_t start = declared || is_markdown_block ? 1 : 0;
  std::optional<LayoutCandidate> best;
  for (const char separator : declared ? std::string(1, *declared) : std::string(separators)) {
    const std::optional<LayoutCandidate> candidate =
        best_candidate(sample_rows(lines, start, separator), separator, likely);
    if (candidate && (!best || candidate->beats(*best))) best = candidate;
  }
  CsvLayout layout = best ? best->layout : CsvLayout{.lines_above_header = start};
  if (declared) layout.separator = *declared;
  layout.has_title = layout.has_title || is_markdown_block;
  return layout;
}

}  // namespace ommat
