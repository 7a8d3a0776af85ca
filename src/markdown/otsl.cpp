#include "markdown/otsl.h"

#include <algorithm>

#include "base/error.h"
#include "markdown/doctags.h"

namespace ommat::doctags {
namespace {

bool takes_text(std::string_view tag) {
  return tag == "<fcel>" || tag == "<ched>" || tag == "<rhed>" || tag == "<srow>";
}
bool starts_cell(std::string_view tag) { return takes_text(tag) || tag == "<ecel>"; }
bool joins_left(std::string_view tag) { return tag == "<lcel>" || tag == "<xcel>"; }
bool joins_above(std::string_view tag) { return tag == "<ucel>" || tag == "<xcel>"; }
bool takes_place(std::string_view tag) { return starts_cell(tag) || joins_left(tag) || joins_above(tag); }

// The tags and the texts between them, without those that say nothing of cells.
std::vector<std::string_view> otsl_pieces(std::string_view text) {
  std::vector<std::string_view> pieces;
  const auto add = [&pieces](std::string_view piece) {
    if (piece.starts_with("<loc_") || piece == "<otsl>" || piece == "</otsl>" || stripped(piece).empty()) return;
    pieces.push_back(piece);
  };
  std::size_t taken = 0;
  for (std::size_t open = 0; (open = text.find('<', open)) != std::string_view::npos;) {
    const std::size_t close = text.find('>', open);
    if (close == std::string_view::npos) break;
    if (close > open + 1) {
      add(text.substr(taken, open - taken));
      add(text.substr(open, close + 1 - open));
      taken = close + 1;
    }
    open = close + 1;
  }
  add(text.substr(taken));
  return pieces;
}

// The tag of each place, in rows that may differ in length.
class Places {
 public:
  explicit Places(const std::vector<std::string_view>& pieces) {
    bool is_in_row = false;
    for (const std::string_view piece : pieces) {
      if (piece == "<nl>") is_in_row = false;
      if (!takes_place(piece)) continue;
      if (!is_in_row) tags_.emplace_back();
      is_in_row = true;
      tags_.back().push_back(piece);
      columns_ = std::max(columns_, tags_.back().size());
    }
  }

  [[nodiscard]] std::size_t rows() const { return tags_.size(); }
  [[nodiscard]] std::size_t columns() const { return columns_; }

  [[nodiscard]] std::size_t end_column(std::size_t row, std::size_t column) const {
    while (joins_left(at(row, column + 1))) ++column;
    return column + 1;
  }

  [[nodiscard]] std::size_t end_row(std::size_t row, std::size_t column) const {
    while (joins_above(at(row + 1, column))) ++row;
    return row + 1;
  }

 private:
  [[nodiscard]] std::string_view at(std::size_t row, std::size_t column) const {
    return row < rows() && column < tags_[row].size() ? tags_[row][column] : std::string_view();
  }

  Grid tags_;
  std::size_t columns_ = 0;
};

}  // namespace

Grid read_otsl(std::string_view text) {
  const std::vector<std::string_view> pieces = otsl_pieces(text);
  const auto piece_at = [&pieces](std::size_t i) { return i < pieces.size() ? pieces[i] : std::string_view(); };
  const Places places(pieces);
  if (places.rows() * places.columns() > kMaxTableCells) {
    throw bad_input("the answer has a table of {} rows by {} columns, but the limit is {} cells; see its DocTags",
                    places.rows(), places.columns(), kMaxTableCells);
  }

  Grid grid(places.rows(), std::vector<std::string_view>(places.columns()));
  std::size_t row = 0;
  std::size_t column = 0;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    if (starts_cell(pieces[i])) {
      const bool has_text = takes_text(pieces[i]);
      const std::string_view cell = has_text ? stripped(piece_at(i + 1)) : std::string_view();
      const std::size_t right =
          joins_left(piece_at(i + (has_text ? 2 : 1))) ? places.end_column(row, column) : column + 1;
      const std::size_t bottom = std::min(places.end_row(row, column), places.rows());
      for (std::size_t y = row; y < bottom; ++y) {
        for (std::size_t x = column; x < std::min(right, places.columns()); ++x) grid[y][x] = cell;
      }
    }
    if (takes_place(pieces[i])) ++column;
    if (pieces[i] == "<nl>") {
      ++row;
      column = 0;
    }
  }
  return grid;
}

}  // namespace ommat::doctags
