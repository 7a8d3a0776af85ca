#include "tables/csv_record.h"

#include <algorithm>
#include <utility>

#include "tables/formats.h"

namespace ommat {
namespace {

// Excel is given ="007" so that it keeps the zeros.
std::string without_formula(std::string_view cell) {
  const bool wrapped = cell.starts_with("=\"") && cell.find('"', 2) == cell.size() - 1;
  return std::string(wrapped ? cell.substr(2, cell.size() - 3) : cell);
}

class CsvCursor {
 public:
  CsvCursor(std::string line, char separator, const std::function<bool(std::string&)>& next_line)
      : line_(std::move(line)), separator_(separator), next_line_(next_line) {}

  CsvRecord read() {
    while (true) {
      while (at_ < line_.size() && line_[at_] != separator_ && (line_[at_] == ' ' || line_[at_] == '\t')) ++at_;
      if (at_ == line_.size() || line_[at_] != '"' || !take_quoted()) take_plain();
      if (record_.cells.size() > kMaxTableColumns) record_.error = "has more cells than the limit of 16384";
      if (at_ == line_.size() || !record_.error.empty()) return std::move(record_);
      ++at_;
      if (at_ < line_.size() && line_[at_] == ' ') record_.spaced = true;
    }
  }

 private:
  // Up to the next separator.
  std::string_view take_rest() {
    const std::size_t start = std::exchange(at_, std::min(line_.find(separator_, at_), line_.size()));
    return trim_whitespace(std::string_view(line_).substr(start, at_ - start));
  }

  void take_plain() { record_.cells.push_back(without_formula(take_rest())); }

  // False if the quotes are part of the text, as in: "Stop" is on the sign
  bool take_quoted() {
    const std::size_t start = at_++;
    std::string cell;
    while (true) {
      const std::size_t quote = line_.find('"', at_);
      cell.append(line_, at_, quote - at_);
      if (quote == std::string::npos) {
        cell += '\n';
        at_ = 0;
        if (cell.size() <= kMaxTableRowBytes && next_line_(line_)) continue;
        record_.error = "a quote opens a cell and is never closed; close it, or see if the file is cut short";
        return true;
      }
      at_ = quote + 1;
      if (at_ == line_.size() || line_[at_] != '"') break;
      cell += line_[at_++];
    }
    if (take_rest().empty()) {
      record_.cells.push_back(without_formula(cell));
      return true;
    }
    if (cell.find_first_of(std::string{separator_, '\n', '\\'}) == std::string::npos) {
      at_ = start;
      return false;
    }
    record_.error = "text follows a cell's closing quote; close each quoted cell, and write a quote inside it as \"\"";
    return true;
  }

  std::string line_;
  char separator_;
  const std::function<bool(std::string&)>& next_line_;
  std::size_t at_ = 0;
  CsvRecord record_;
};

}  // namespace

std::size_t CsvRecord::width() const {
  std::size_t count = cells.size();
  while (count > 0 && cells[count - 1].empty()) --count;
  return count;
}

CsvRecord read_csv_record(std::string line, char separator, const std::function<bool(std::string&)>& next_line) {
  return CsvCursor(std::move(line), separator, next_line).read();
}

}  // namespace ommat
