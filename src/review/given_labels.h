#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "label/stored_job.h"
#include "review/sheet.h"
#include "review/typed_answers.h"

namespace ommat {

// Whether `some` items stand for the whole set.
constexpr bool is_nearly_all(std::size_t some, std::size_t all) { return some > 0 && 10 * some >= 9 * all; }

// Finds the labels that a job's source has already: the names of class folders, or a column of its table. They count if
// nearly all of them are choices of a prompt.
class GivenLabels {
 public:
  // Without `column`, it tries the usual names. Throws if the source has no such column.
  GivenLabels(const StoredLabelJob& job, const std::optional<std::string>& column);

  void add(const JobItem& item);

  // Sets SheetRow::given for the prompt that the labels fit best, and returns a note that says so. Throws if a column
  // was named, and they fit none.
  std::optional<std::string> put_on(std::span<Sheet> sheets) const;

 private:
  struct LabelSource {
    std::size_t prompt = 0;
    std::optional<std::string> column;  // none for folders
    TypedAnswers reader;
    std::vector<std::pair<std::int64_t, AnswerNumber>> labels;
    std::size_t mismatches = 0;
    std::string first_mismatch;
  };

  std::optional<std::string> named_;
  std::vector<LabelSource> sources_;
};

}  // namespace ommat
