#include "review/corrections.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/ascii.h"
#include "base/error.h"
#include "base/unicode.h"
#include "reports/text.h"
#include "review/typed_answers.h"
#include "storage/store.h"
#include "tables/table.h"

namespace ommat {
namespace {

// labels.csv puts an apostrophe before text that a spreadsheet would run as a formula.
std::string_view without_formula_guard(std::string_view cell) {
  const bool is_guarded = cell.size() > 1 && cell[0] == '\'' && std::string_view("=+-@").find(cell[1]) != cell.npos;
  return cell.substr(is_guarded ? 1 : 0);
}

// Finds an item by its id, also as another system or a spreadsheet would spell that.
class ItemFinder {
 public:
  explicit ItemFinder(const JobAnswers& answers) : answers_(answers) {}

  std::optional<std::int64_t> find(std::string_view id) {
    if (const std::optional<std::int64_t> exact = answers_.position_of(id)) return exact;
    if (alike_.empty()) {
      for (std::int64_t position = 0; position < answers_.size(); ++position) {
        if (!answers_.item(position).is_finished) continue;
        const auto [entry, is_new] = alike_.try_emplace(loose_spelling(answers_.item(position).id), position);
        if (!is_new) entry->second.reset();
      }
    }
    const auto found = alike_.find(loose_spelling(id));
    return found == alike_.end() ? std::nullopt : found->second;
  }

 private:
  static std::string loose_spelling(std::string_view id) {
    std::string spelling(without_formula_guard(ascii::trim(fold_text(id))));
    std::ranges::replace(spelling, '\\', '/');
    return spelling.starts_with("./") ? spelling.substr(2) : spelling;
  }

  const JobAnswers& answers_;
  std::unordered_map<std::string, std::optional<std::int64_t>> alike_;  // none where two ids share a spelling
};

struct AnswerColumn {
  std::size_t column = 0;
  std::size_t prompt = 0;
  TypedAnswers reader;
};

std::vector<AnswerColumn> answer_columns_of(const Table& table, const LabelQuestions& questions) {
  std::vector<AnswerColumn> columns;
  for (std::size_t prompt = 0; prompt < questions.prompts.size(); ++prompt) {
    const std::string name = prompt == 0 ? "answer" : fmt::format("answer_{}", prompt + 1);
    if (const auto column = table.find_column(name)) columns.push_back({*column, prompt, {questions, prompt}});
  }
  if (columns.empty()) columns.push_back({table.column("answer"), 0, {questions, 0}});
  return columns;
}

Error unknown_item(const std::string& place, std::string_view id, const JobAnswers& answers) {
  if (ascii::trim(id).empty()) return bad_input("{}: has an answer and no id; fill it in", place);
  return bad_input("{}: the job has no {}item {}; give ids as labels.parquet has them{}", place,
                   answers.pending() > 0 ? "finished " : "", in_quotes(id),
                   answers.item(0).is_finished ? ", such as " + in_quotes(answers.item(0).id) : "");
}

class CorrectionsReader {
 public:
  CorrectionsReader(Table& table, const Review& review)
      : table_(table),
        answers_(review.items()),
        finder_(answers_),
        id_column_(table.column("id")),
        columns_(answer_columns_of(table, review.job().questions())) {}

  // False for a row without an answer.
  bool add(const TableRow& row) {
    bool has_answer = false;
    for (const AnswerColumn& column : columns_) {
      const std::optional<std::string>& cell = row.cells[column.column];
      if (!cell || ascii::trim(*cell).empty()) continue;
      has_answer = true;
      const std::string id = row.cells[id_column_].value_or("");
      const std::optional<std::int64_t> position = finder_.find(id);
      if (!position) throw unknown_item(table_.place_of(row), id, answers_);
      const std::string answer = read_answer(row, column, *cell);
      const auto [earlier, is_new] = given_.try_emplace({*position, column.prompt}, answer);
      if (!is_new && earlier->second != answer) {
        throw bad_input("{}: {} has the answer {}, and {} in an earlier row; keep one of them", table_.place_of(row),
                        in_quotes(id), in_quotes(answer), in_quotes(earlier->second));
      }
    }
    return has_answer;
  }

  [[nodiscard]] std::vector<ItemVerdict> verdicts() const {
    std::vector<ItemVerdict> verdicts;
    verdicts.reserve(given_.size());
    for (const auto& [place, answer] : given_) verdicts.push_back({place.first, place.second, answer});
    return verdicts;
  }

 private:
  [[nodiscard]] std::string read_answer(const TableRow& row, const AnswerColumn& column, std::string_view cell) const {
    try {
      return column.reader.read(column.reader.choice_named(cell) ? cell : without_formula_guard(cell));
    } catch (const Error& error) {
      throw bad_input("{}: {}", table_.place_of(row), error.what());
    }
  }

  Table& table_;
  const JobAnswers& answers_;
  ItemFinder finder_;
  std::size_t id_column_;
  std::vector<AnswerColumn> columns_;
  std::map<std::pair<std::int64_t, std::size_t>, std::string> given_;
};

}  // namespace

Corrections read_corrections(const std::string& location, const Review& review, const std::stop_token& stop) {
  const std::unique_ptr<Table> table = open_table(open_source(location, {.stop = stop}), shown_location(location),
                                                  {.likely_columns = {"id", "answer"}, .stop = stop});
  CorrectionsReader reader(*table, review);
  std::size_t unanswered = 0;
  for (TableRow row; table->next(row);) {
    if (stop.stop_requested()) throw cancelled();
    unanswered += reader.add(row) ? 0 : 1;
  }
  Corrections corrections{reader.verdicts(), table->notes()};
  if (corrections.verdicts.empty()) {
    throw bad_input("{}: has no row with an answer; fill in the column 'answer'", table->name());
  }
  if (unanswered > 0) {
    corrections.notes.push_back(
        fmt::format("{}: skipped {} without an answer", table->name(), count_of(unanswered, "row")));
  }
  if (table->find_column("answered_by")) {
    corrections.notes.push_back(
        fmt::format("{}: looks like a job's results. Every answer in it counts as a person's, changed or not; {} takes "
                    "them back",
                    table->name(), kUndoOption));
  }
  return corrections;
}

}  // namespace ommat
