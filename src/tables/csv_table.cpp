#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "tables/csv_layout.h"
#include "tables/csv_record.h"
#include "tables/formats.h"

namespace ommat {
namespace {

constexpr std::size_t kCsvSampleLines = 300;
constexpr std::size_t kCsvSampleBytes = kMiB;

// A spreadsheet's row of sums. It has one word, such as "Total", and otherwise only numbers.
bool is_row_of_totals(const CsvRecord& record) {
  const auto is_word = [](const std::string& cell) { return !cell.empty() && !is_number_like(cell); };
  if (record.cells.size() < 2 || std::ranges::count_if(record.cells, is_word) != 1) return false;
  const std::string word = column_key(ascii::trim(*std::ranges::find_if(record.cells, is_word), ":"));
  return word == "total" || word == "totals" || word == "grandtotal" || word == "sum";
}

// Unusual rows of one kind, which get one note.
struct OddRows {
  std::uint64_t count = 0;
  std::uint64_t first_line = 0;

  void add(std::uint64_t line) {
    if (count++ == 0) first_line = line;
  }
};

class CsvTable final : public Table {
 public:
  CsvTable(std::unique_ptr<LineReader> lines, std::string name, const TableOptions& options, bool is_sheet)
      : lines_(std::move(lines)), is_sheet_(is_sheet) {
    name_ = std::move(name);
    if (is_sheet_) row_noun_ = "row";
    layout_ = guess_csv_layout(first_lines(), options.likely_columns, is_sheet_ ? "\t" : kCsvSeparators);
    if (is_sheet_) layout_.separator = '\t';
    read_header();
    if (layout_.has_title) {
      add_note(
          fmt::format("{}: the header is taken to be {} {}; the text above it is skipped", name_, row_noun_, line_));
    }
    find_units();
    read_header();
    validate_rows();
    read_header();
  }

  bool next(TableRow& row) override {
    do {
      if (!read_record()) return false;
    } while (repeats_header() || line_ == units_.first_line || line_ == totals_.first_line);
    row.line = line_;
    row.cells.assign(columns_.size(), std::nullopt);
    for (std::size_t i = 0; i < std::min(record_.cells.size(), columns_.size()); ++i) {
      if (!record_.cells[i].empty()) row.cells[i] = std::move(record_.cells[i]);
    }
    return true;
  }

 private:
  std::vector<std::string> first_lines() {
    std::vector<std::string> sample;
    std::size_t bytes = 0;
    for (std::string line; sample.size() < kCsvSampleLines && bytes < kCsvSampleBytes && lines_->next(line);) {
      bytes += line.size();
      sample.push_back(line);
    }
    return sample;
  }

  // The next one that is not empty.
  bool read_record() {
    const std::function<bool(std::string&)> next_line = [this](std::string& line) { return lines_->next(line); };
    for (std::string line; lines_->next(line);) {
      // From Markdown: a rule under a table's header, and the end of a block whose start was taken for a title.
      if (layout_.has_title && line == "```") continue;
      if (layout_.separator == '|' && line.find_first_not_of("|-: ") == std::string::npos) continue;
      line_ = lines_->number();
      record_ = read_csv_record(std::exchange(line, {}), layout_.separator, next_line);
      if (!record_.error.empty()) throw bad_input("{}, {} {}: {}", name_, row_noun_, line_, record_.error);
      if (record_.width() > 0) return true;
    }
    return false;
  }

  void read_header() {
    lines_->rewind();
    std::string skipped;
    for (std::size_t i = 0; i < layout_.lines_above_header; ++i) lines_->next(skipped);
    if (!read_record() || (record_.width() == 1 && ascii::trim(record_.cells[0], ",;|").empty())) {
      throw bad_input("{}: is empty; a table needs a header and rows", name_);
    }
    header_ = record_;
    if (const auto file = std::ranges::find_if(header_.cells, names_a_media_file); file != header_.cells.end()) {
      throw bad_input(
          "{0}, {1} {2}: '{3}' is a file, so the table has no header; add a first {1} that names the columns", name_,
          row_noun_, line_, ascii::printable(*file));
    }
  }

  // Joined files repeat their header. In a table of one column, such a row could be data.
  [[nodiscard]] bool repeats_header() const { return record_.cells == header_.cells && header_.width() > 1; }

  void find_units() {
    constexpr std::size_t kRowsCompared = 8;
    std::vector<CsvRecord> rows;
    std::uint64_t first_line = 0;
    while (rows.size() < kRowsCompared && read_record()) {
      if (rows.empty()) first_line = line_;
      rows.push_back(std::move(record_));
    }
    if (starts_with_units(rows)) units_.add(first_line);
  }

  void validate_rows() {
    std::size_t width = header_.width();
    OddRows short_rows;
    OddRows repeated_headers;
    std::uint64_t totals_line = 0;  // of the latest row, if it looks like sums
    while (read_record()) {
      if (line_ == units_.first_line) continue;
      if (repeats_header()) {
        repeated_headers.add(line_);
        continue;
      }
      if (!is_sheet_ && record_.width() > header_.width() && record_.cells.size() != header_.cells.size()) {
        throw bad_input("{}, line {}: has {} cells, but the header has {}; put quotes round a cell that holds {}",
                        name_, line_, record_.width(), header_.width(),
                        layout_.separator == '\t' ? "a tab" : fmt::format("'{}'", layout_.separator));
      }
      if (!is_sheet_ && record_.cells.size() < header_.width()) short_rows.add(line_);
      width = std::max(width, record_.width());
      totals_line = row_count_ > 0 && is_row_of_totals(record_) ? line_ : 0;
      ++row_count_;
    }
    if (totals_line != 0) totals_.add(totals_line);
    row_count_ -= totals_.count;

    header_.cells.resize(std::max(header_.cells.size(), width));
    columns_.reserve(width);
    for (std::size_t i = 0; i < width; ++i) {
      const std::string_view column = trim_whitespace(header_.cells[i]);
      columns_.push_back(column.empty() ? fmt::format("column {}", i + 1) : std::string(column));
    }
    if (!lines_->note().empty()) add_note(lines_->note());
    note_rows(units_, "is taken to be a row of units, and is skipped");
    note_rows(short_rows, "has fewer cells than the header; the missing ones count as empty");
    note_rows(repeated_headers, "repeats the header, and is skipped");
    note_rows(totals_, "is taken to be a row of totals, and is skipped");
  }

  void note_rows(const OddRows& rows, std::string_view what) {
    if (rows.count == 0) return;
    add_note(fmt::format("{}, {} {}{}: {}", name_, row_noun_, rows.first_line,
                         rows.count > 1 ? fmt::format(" (and {} more)", rows.count - 1) : "", what));
  }

  std::unique_ptr<LineReader> lines_;
  bool is_sheet_;  // whose cells cannot slip into other columns
  CsvLayout layout_;
  CsvRecord header_;
  CsvRecord record_;
  OddRows units_;
  OddRows totals_;
  std::uint64_t line_ = 0;  // where record_ starts
};

}  // namespace

std::unique_ptr<Table> open_csv_table(TableLines lines, std::string name, const TableOptions& options) {
  return std::make_unique<CsvTable>(std::make_unique<TableLines>(std::move(lines)), std::move(name), options,
                                    /*is_sheet=*/false);
}

std::unique_ptr<Table> open_sheet_table(std::unique_ptr<LineReader> lines, std::string name,
                                        const TableOptions& options) {
  return std::make_unique<CsvTable>(std::move(lines), std::move(name), options, /*is_sheet=*/true);
}

}  // namespace ommat
