#include <algorithm>
#include <map>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "tables/formats.h"

namespace ommat {
namespace {

// `first` is the value's first character in the file.
CellType json_cell_type(char first, std::string_view cell) {
  if (first == '"') return CellType::text;
  if (first == '[' || first == '{') return CellType::json;
  if (first == 't' || first == 'f') return CellType::boolean;
  if (cell.find_first_of(".eE") != std::string_view::npos) return CellType::real;
  const std::uint64_t size = ascii::to_number(cell.substr(first == '-' ? 1 : 0)).value_or(UINT64_MAX);
  return size <= INT64_MAX ? CellType::integer : CellType::text;
}

// Objects one after another, or in one array. The rows are tokenized here, since nlohmann's parser cannot pause after
// a row, and refuses NaN, a comma before '}' and a tab in a string.
class JsonTable final : public Table {
 public:
  JsonTable(TableLines lines, std::string name) : lines_(std::move(lines)) {
    name_ = std::move(name);
    for (TableRow row; read_row(row);) ++row_count_;
    if (row_count_ == 0) throw bad_input("{}: is empty; a table needs at least one object", name_);
    // Read as one row, it would hide all the others.
    if (row_count_ == 1 && row_noun_ != "row" && columns_.size() > 1 && !has_plain_value_) {
      throw bad_input(
          "{}: is one object of lists or objects, not an object for each row; with pandas, save it by "
          "to_json(orient=\"records\", lines=True)",
          name_);
    }
    if (!lines_.note().empty()) notes_.push_back(lines_.note());
    lines_.rewind();
    objects_ = 0;
  }

  bool next(TableRow& row) override { return read_row(row); }

 private:
  [[nodiscard]] Error malformed(std::string_view what) const {
    return bad_input("{}, line {}: {}", name_, lines_.number(), what);
  }

  // The next character that is not whitespace, without taking it; 0 at the end.
  char peek() {
    while ((at_ = line_.find_first_not_of(" \t", at_)) == std::string::npos) {
      at_ = 0;
      if (!lines_.next(line_)) return '\0';
    }
    return line_[at_];
  }

  bool take(char wanted) {
    const bool found = peek() == wanted;
    if (found) ++at_;
    return found;
  }

  // With its quotes.
  std::string_view take_string() {
    const std::size_t start = at_++;
    for (; at_ < line_.size() && line_[at_] != '"'; ++at_) {
      if (line_[at_] == '\\') ++at_;
    }
    if (at_ >= line_.size()) throw malformed("a text has no closing quote; fix it, or see if the file is cut short");
    return std::string_view(line_).substr(start, ++at_ - start);
  }

  [[nodiscard]] Json parsed(std::string_view text) const {
    return parse_json(text, fmt::format("{}, line {}", name_, lines_.number()));
  }

  std::string take_text() {
    const std::string_view quoted = take_string();
    if (quoted.find('\\') != std::string_view::npos) return parsed(quoted).get<std::string>();
    return std::string(quoted.substr(1, quoted.size() - 2));
  }

  std::string take_nested() {
    const std::uint64_t first_line = lines_.number();
    std::string text;
    int depth = 0;
    do {
      const std::size_t before = at_;
      const char c = peek();
      if (c == '\0' || text.size() > kMaxTableRowBytes) {
        throw bad_input("{}, line {}: a list or an object is not closed within {}; see if the file is cut short", name_,
                        first_line, format_size(kMaxTableRowBytes));
      }
      if (at_ != before) text += ' ';
      if (c == '"') {
        text += take_string();
      } else {
        text += line_[at_++];
        depth += c == '[' || c == '{' ? 1 : c == ']' || c == '}' ? -1 : 0;
      }
    } while (depth > 0);
    return to_text(parsed(text));
  }

  std::optional<std::string> take_value() {
    const char first = peek();
    if (first == '[' || first == '{') return take_nested();
    has_plain_value_ = true;
    if (first == '"') return take_text();
    const std::size_t start = std::exchange(at_, std::min(line_.find_first_of(",} \t", at_), line_.size()));
    std::string word = line_.substr(start, at_ - start);
    if (word == "null" || word == "NaN") return std::nullopt;  // Python writes a missing number as NaN.
    if (is_json(word)) return word;
    throw malformed(fmt::format("'{}' is no JSON value; put text in double quotes", ascii::printable(word)));
  }

  // A key that is spelt another way in a later row still means the same column.
  std::size_t column_of(const std::string& key, const std::vector<bool>& filled) {
    if (const auto known = by_name_.find(key); known != by_name_.end()) return known->second;
    if (by_name_.size() == kMaxTableColumns) {
      throw malformed(fmt::format("the rows have more different keys than the limit of {}", kMaxTableColumns));
    }
    std::size_t column = by_key_.try_emplace(column_key(key), columns_.size()).first->second;
    if (column == columns_.size() || filled[column]) {
      column = columns_.size();
      columns_.emplace_back(trim_whitespace(key));
    }
    return by_name_[key] = column;
  }

  void widen_type(std::size_t column, CellType type) {
    types_.resize(columns_.size(), CellType::text);
    is_typed_.resize(columns_.size());
    const auto is_number = [](CellType one) { return one == CellType::integer || one == CellType::real; };
    CellType& known = types_[column];
    if (is_typed_[column] && known != type)
      type = is_number(known) && is_number(type) ? CellType::real : CellType::text;
    known = type;
    is_typed_[column] = true;
  }

  // After its opening brace. False if it is empty.
  bool take_members(TableRow& row) {
    row.cells.assign(columns_.size(), std::nullopt);
    std::vector<bool> filled(columns_.size());
    bool any = false;
    const std::uint64_t first_line = lines_.number();
    const auto unexpected = [&](std::string_view wanted) {
      return bad_input("{}, line {}: the object here lacks {}; fix it, or see if the file is cut short", name_,
                       first_line, wanted);
    };
    while (!take('}')) {
      if (peek() != '"') throw unexpected("a key in double quotes");
      const std::string key = take_text();
      if (!take(':')) throw unexpected("a colon after a key");
      const std::size_t column = column_of(key, filled);
      row.cells.resize(columns_.size());
      filled.resize(columns_.size());
      if (filled[column]) throw malformed(fmt::format("has the key '{}' twice; remove one", ascii::printable(key)));
      filled[column] = true;
      const char first = peek();
      row.cells[column] = take_value();
      if (row.cells[column]) widen_type(column, json_cell_type(first, *row.cells[column]));
      any = true;
      if (!take(',') && peek() != '}') throw unexpected("a comma or its closing brace");
    }
    return any;
  }

  bool read_row(TableRow& row) {
    while (true) {
      if (!in_array_ && take('[')) {
        in_array_ = true;
        row_noun_ = "row";
      } else if (in_array_ && take(']')) {
        in_array_ = false;
      } else if (take('{')) {
        ++objects_;
        row.line = row_noun_ == "row" ? objects_ : lines_.number();
        if (take_members(row)) return true;
      } else if (peek() == '\0') {
        if (in_array_) throw malformed("the array is never closed; see if the file is cut short");
        return false;
      } else if (!take(',')) {
        throw malformed(R"(is no JSON object; write each row like {"image": "cat.jpg"})");
      }
    }
  }

  TableLines lines_;
  std::string line_;
  std::size_t at_ = 0;
  bool in_array_ = false;
  bool has_plain_value_ = false;
  std::uint64_t objects_ = 0;
  std::vector<bool> is_typed_;  // whether a column has had a value
  std::map<std::string, std::size_t> by_name_;
  std::map<std::string, std::size_t> by_key_;
};

}  // namespace

std::unique_ptr<Table> open_json_table(TableLines lines, std::string name) {
  return std::make_unique<JsonTable>(std::move(lines), std::move(name));
}

}  // namespace ommat
