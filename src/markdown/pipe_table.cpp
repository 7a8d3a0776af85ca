#include "markdown/pipe_table.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/unicode.h"

namespace ommat::doctags {
namespace {

constexpr std::size_t kHeaderPadding = 2;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::string_view unsigned_part(std::string_view text) {
  return text.substr(text.starts_with('+') || text.starts_with('-') ? 1 : 0);
}

// Such as 83,879.5.
bool is_grouped_number(std::string_view text) {
  text = unsigned_part(text);
  const std::string_view whole = text.substr(0, text.find('.'));
  if (whole.size() % 4 == 0) return false;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    if ((whole.size() - at) % 4 == 0 ? whole[at] != ',' : !is_digit(whole[at])) return false;
  }
  return whole == text || std::ranges::all_of(text.substr(whole.size() + 1), is_digit);
}

// As Python's float() reads one: with the digits of any script, and an underscore between two of them.
bool is_plain_number(std::string_view text) {
  if (const std::string word = ascii::lower(text); word == "inf" || word == "-inf" || word == "nan") return true;
  std::string spelled;
  for (const wchar_t c : code_points(unsigned_part(text))) {
    spelled += c < 128 ? static_cast<char>(c) : (utf8proc_category(c) == UTF8PROC_CATEGORY_ND ? '0' : '?');
  }
  for (std::size_t at = 1; at + 1 < spelled.size(); ++at) {
    if (spelled[at] == '_' && is_digit(spelled[at - 1]) && is_digit(spelled[at + 1])) spelled[at] = '0';
  }
  if (spelled.empty() || !(is_digit(spelled.front()) || spelled.front() == '.')) return false;
  return ascii::to_number<double>(spelled).has_value();
}

std::string escaped_cell(std::string_view text) {
  return ascii::replace_all(ascii::replace_all(text, "|", "&#124;"), "\n", " ");
}

std::size_t characters_in(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; }));
}

struct PipeColumn {
  PipeColumn(const Grid& grid, std::size_t column)
      : width(characters_in(escaped_cell(grid[0][column])) + kHeaderPadding) {
    bool has_number = false;
    bool has_words = false;
    for (std::size_t row = 1; row < grid.size(); ++row) {
      const std::string cell = escaped_cell(grid[row][column]);
      width = std::max(width, characters_in(cell));
      if (has_words || cell.empty() || cell == "True" || cell == "False") continue;
      (is_grouped_number(cell) || is_plain_number(cell) ? has_number : has_words) = true;
    }
    is_numeric = has_number && !has_words;
  }

  std::size_t width;
  bool is_numeric = false;
};

}  // namespace

std::string pipe_table(const Grid& grid) {
  if (grid.empty()) return "";
  std::vector<PipeColumn> columns;
  std::size_t width = 0;
  for (std::size_t column = 0; column < grid.front().size(); ++column) {
    width += columns.emplace_back(grid, column).width;
    if (width * grid.size() > kMaxTableBytes) {
      throw bad_input("the answer has a table that would take over {} as Markdown; see its DocTags",
                      format_size(kMaxTableBytes));
    }
  }

  std::string table;
  for (std::size_t row = 0; row < grid.size(); ++row) {
    table += row == 0 ? "|" : "\n|";
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const std::string cell = escaped_cell(grid[row][i]);
      const std::string padding(columns[i].width - characters_in(cell), ' ');
      table += columns[i].is_numeric ? fmt::format(" {}{} |", padding, cell) : fmt::format(" {}{} |", cell, padding);
    }
    if (row > 0) continue;
    table += "\n|";
    for (const PipeColumn& column : columns) table.append(column.width + 2, '-').append("|");
  }
  return table;
}

}  // namespace ommat::doctags
