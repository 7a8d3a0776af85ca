#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/fallback.h"
#include "tables/csv_layout.h"
#include "tables/formats.h"
#include "tables/xlsx_parts.h"

namespace ommat {
namespace {

constexpr std::uint64_t kMaxSheetRows = 1'048'576;  // Excel's own limit
constexpr std::uint64_t kSheetSampleRows = 300;
constexpr std::size_t kMaxSheetsTried = 32;

struct CellPlace {
  std::size_t column = 0;  // from 0
  std::uint64_t row = 0;   // from 1
};

// "AB12". A column beyond the limit stays just beyond it.
CellPlace cell_place(std::string_view reference) {
  std::size_t column = 0;
  for (; !reference.empty() && reference[0] >= 'A' && reference[0] <= 'Z'; reference.remove_prefix(1)) {
    column = std::min(column * 26 + static_cast<std::size_t>(reference[0] - 'A') + 1, kMaxTableColumns + 1);
  }
  return {column == 0 ? kMaxTableColumns : column - 1, ascii::to_number(reference).value_or(0)};
}

// A sheet as the lines that it would have as TSV, one for each row, so that titles, units and totals are found as
// there.
class SheetLines final : public LineReader {
 public:
  SheetLines(std::shared_ptr<const Workbook> book, std::string path, std::string name)
      : book_(std::move(book)), path_(std::move(path)), name_(std::move(name)) {
    find_merged_cells();
    rewind();
    while (read_row() && cells_row_ <= kSheetSampleRows) width_ = std::max(width_, cells_.size());
    rewind();
  }

  bool next(std::string& line) override {
    line.clear();
    if (number_ == cells_row_ && !read_row()) return false;
    if (++number_ < cells_row_ || cells_.empty()) return true;
    cells_.resize(std::max(cells_.size(), width_));
    for (const std::string& cell : cells_) {
      line += line.empty() ? "\"" : "\t\"";
      for (const char c : cell) line.append(c == '"' ? 2 : 1, c);
      line += '"';
    }
    return true;
  }

  void rewind() override {
    rows_.emplace(book_->elements(path_, "row"));
    number_ = cells_row_ = 0;
    merging_.clear();
  }

  [[nodiscard]] std::uint64_t number() const override { return number_; }

 private:
  struct MergedText {
    std::string text;
    std::uint64_t last_row = 0;
  };

  void find_merged_cells() {
    XmlElements ranges = book_->elements(path_, "mergeCell");
    while (const pugi::xml_node range = ranges.next()) {
      const std::string_view corners = range.attribute("ref").value();
      const CellPlace first = cell_place(corners.substr(0, corners.find(':')));
      const CellPlace last = cell_place(corners.substr(corners.find(':') + 1));
      if (last.row > first.row) merged_down_to_[{first.row, first.column}] = last.row;
      if (merged_down_to_.size() > kMaxSheetRows) throw too_large("merged cells", kMaxSheetRows);
    }
  }

  // Into cells_, up to the last that is not empty.
  bool read_row() {
    const pugi::xml_node row = rows_ ? rows_->next() : pugi::xml_node();
    if (!row) return false;
    const std::uint64_t before = std::exchange(cells_row_, row.attribute("r").as_ullong(cells_row_ + 1));
    if (cells_row_ > kMaxSheetRows) throw too_large("rows", kMaxSheetRows);
    if (cells_row_ <= before) throw bad_input("{}: its rows are out of order; open it, and save it again", name_);

    cells_.clear();
    bytes_ = 0;
    std::size_t column = 0;
    for (const pugi::xml_node cell : children_named(row, "c")) {
      if (const pugi::xml_attribute place = cell.attribute("r")) column = cell_place(place.value()).column;
      const std::string text(trim_whitespace(book_->text_of(cell, cells_row_)));
      put(column, text);
      const auto merged = merged_down_to_.find({cells_row_, column});
      if (merged != merged_down_to_.end()) merging_[column] = {text, merged->second};
      ++column;
    }
    // A cell that is merged down several rows is the value of each.
    std::erase_if(merging_, [this](const auto& entry) { return entry.second.last_row < cells_row_; });
    if (cells_.empty()) return true;
    for (const auto& [merged_column, merged] : merging_) put(merged_column, merged.text);
    return true;
  }

  void put(std::size_t column, const std::string& text) {
    if (text.empty()) return;
    if (column >= kMaxTableColumns) throw too_large("columns", kMaxTableColumns);
    bytes_ += text.size();
    if (bytes_ > kMaxTableRowBytes) throw too_large("bytes in a row", kMaxTableRowBytes);
    cells_.resize(std::max(cells_.size(), column + 1));
    cells_[column] = text;
  }

  [[nodiscard]] Error too_large(std::string_view what, std::uint64_t limit) const {
    return bad_input("{}: has more {} than the limit of {}; save the sheet as CSV", name_, what, limit);
  }

  std::shared_ptr<const Workbook> book_;
  std::string path_;
  std::string name_;
  std::map<std::pair<std::uint64_t, std::size_t>, std::uint64_t> merged_down_to_;  // by row and column
  std::size_t width_ = 2;                                                          // so that each line has a separator
  std::optional<XmlElements> rows_;
  std::map<std::size_t, MergedText> merging_;  // by column
  std::vector<std::string> cells_;
  std::uint64_t cells_row_ = 0;
  std::size_t bytes_ = 0;
  std::uint64_t number_ = 0;
};

// Whether it has rows, and the header or the first of them looks like what the caller wants.
bool is_likely_sheet(Table& table, const TableOptions& options) {
  TableRow row;
  if (!table.next(row)) return false;
  const auto is_column = [&](const std::string& name) {
    return !matching_columns(table.columns(), name, NameMatch::close).empty();
  };
  return std::ranges::any_of(options.likely_columns, is_column) ||
         std::ranges::any_of(row.cells, [](const auto& cell) { return cell && names_a_media_file(*cell); });
}

}  // namespace

std::unique_ptr<Table> open_xlsx_table(SharedSource source, const std::string& name, const TableOptions& options) {
  const auto book = std::make_shared<const Workbook>(std::move(source), name, options.stop);
  const auto lines_of = [&](const Workbook::Sheet& sheet) {
    return std::make_unique<SheetLines>(book, sheet.path, name);
  };
  std::vector<Workbook::Sheet> filled;
  for (const Workbook::Sheet& sheet : book->sheets()) {
    XmlElements values = book->elements(sheet.path, "c");
    pugi::xml_node cell = values.next();
    while (!cell.empty() && !cell.first_child()) cell = values.next();
    if (!cell.empty()) filled.push_back(sheet);
  }
  if (filled.empty()) throw bad_input("{}: is empty; a table needs a header and rows", name);

  // A cover or a sheet of notes may come before the table. One that cannot be read is passed over only for a likely
  // one.
  std::size_t chosen = 0;
  for (std::size_t i = 0; filled.size() > 1 && i < std::min(filled.size(), kMaxSheetsTried); ++i) {
    const auto is_likely = [&] {
      return is_likely_sheet(*open_sheet_table(lines_of(filled[i]), name, options), options);
    };
    if (!unless_bad_input(is_likely)) continue;
    chosen = i;
    break;
  }
  std::unique_ptr<Table> table = open_sheet_table(lines_of(filled[chosen]), name, options);
  if (filled.size() > 1) {
    table->add_note(fmt::format("{}: of its {} sheets, only '{}' is read", name, filled.size(), filled[chosen].title));
  }
  if (book->has_pictures()) table->set_has_loose_pictures();
  return table;
}

}  // namespace ommat
