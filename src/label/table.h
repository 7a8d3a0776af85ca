#pragma once

#include <optional>
#include <string>
#include <vector>

#include "label/labeller.h"
#include "sources/id_columns.h"
#include "sources/source_columns.h"
#include "tables/row_writer.h"

namespace ommat {

// The columns of a job's results, and an item's row. They follow from the questions and the source, never from the
// answers.
class LabelTable {
 public:
  LabelTable(const LabelQuestions& questions, const Source& source);

  [[nodiscard]] const std::vector<OutputColumn>& columns() const { return columns_; }

  // `path`, unless a schema has a property of that name.
  [[nodiscard]] const std::string& path_column() const { return source_columns_->columns().front().name; }

  // A failed item has no labels.
  [[nodiscard]] OutputRow row(const JobItem& item, const std::vector<Label>& labels,
                              const std::optional<std::string>& error) const;

 private:
  struct AnswerColumns {
    std::size_t choices = 0;
    std::vector<OutputColumn> fields;  // of the schema, under their own names
    bool has_reasoning = false;
    bool has_doctags = false;

    void add_cells(const Label& label, OutputRow& row) const;
  };

  std::size_t prompts_;
  std::vector<AnswerColumns> answers_;  // of each prompt
  IdColumns ids_;
  std::vector<OutputColumn> columns_;
  std::optional<SourceColumns> source_columns_;
};

}  // namespace ommat
