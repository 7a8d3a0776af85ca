#include "review/given_labels.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/option.h"
#include "reports/text.h"
#include "tables/table.h"

namespace ommat {
namespace {

// The columns that may hold labels. An empty entry stands for the names of class folders.
std::vector<std::optional<std::string>> places_of_labels(const Source& source,
                                                         const std::optional<std::string>& named) {
  std::vector<std::string> columns;
  for (const OutputColumn& column : source.kept_columns()) columns.push_back(column.name);
  if (named) {
    const std::vector<std::size_t> found = matching_columns(columns, *named, NameMatch::loose);
    if (found.size() == 1) return {columns[found.front()]};
    if (columns.empty()) throw bad_input("the job's source has no columns; leave {} out", option::kExpectedColumn);
    throw bad_input("{} is {}; give one of the source's columns: {}", option::kExpectedColumn, in_quotes(*named),
                    without_control_characters(fmt::to_string(fmt::join(columns, ", ")), '?'));
  }
  std::vector<std::optional<std::string>> places;
  for (const char* usual : {"label", "class", "category", "expected"}) {
    for (const std::size_t at : matching_columns(columns, usual, NameMatch::close)) places.emplace_back(columns[at]);
  }
  if (!source.is_dataset()) places.emplace_back();
  return places;
}

// The innermost folder that is named after a choice.
std::optional<std::size_t> class_folder_of(std::string_view id, const TypedAnswers& reader) {
  for (std::size_t end = id.rfind('/'); end != std::string_view::npos; end = id.rfind('/')) {
    id = id.substr(0, end);
    if (const std::optional<std::size_t> choice = reader.choice_named(id.substr(id.rfind('/') + 1))) return choice;
  }
  return std::nullopt;
}

}  // namespace

GivenLabels::GivenLabels(const StoredLabelJob& job, const std::optional<std::string>& column) : named_(column) {
  for (const std::optional<std::string>& place : places_of_labels(job.source(), column)) {
    for (std::size_t prompt = 0; prompt < job.questions().prompts.size(); ++prompt) {
      if (job.questions().choices(prompt).empty()) continue;
      sources_.push_back({.prompt = prompt, .column = place, .reader = TypedAnswers(job.questions(), prompt)});
    }
  }
  if (column && sources_.empty()) {
    throw bad_input("{} needs a job that had {}; leave it out", option::kExpectedColumn, option::kChoices);
  }
}

void GivenLabels::add(const JobItem& item) {
  for (LabelSource& source : sources_) {
    const auto cell = source.column ? item.fields.find(*source.column) : item.fields.end();
    if (source.column && (cell == item.fields.end() || cell->second.empty())) continue;
    const std::optional<std::size_t> choice =
        source.column ? source.reader.choice_named(cell->second) : class_folder_of(item.id, source.reader);
    if (choice) {
      source.labels.emplace_back(item.position, static_cast<AnswerNumber>(*choice));
    } else if (source.mismatches++ == 0 && source.column) {
      source.first_mismatch = cell->second;
    }
  }
}

std::optional<std::string> GivenLabels::put_on(std::span<Sheet> sheets) const {
  const auto best = std::ranges::max_element(sources_, {}, [](const LabelSource& one) { return one.labels.size(); });
  if (best == sources_.end()) return std::nullopt;
  if (!is_nearly_all(best->labels.size(), best->labels.size() + best->mismatches)) {
    if (!named_) return std::nullopt;
    if (best->mismatches == 0)
      throw bad_input("{} {} is empty; give another", option::kExpectedColumn, in_quotes(*named_));
    throw bad_input("{} {} has {} that are not among the job's choices, such as {}; give a column of those choices",
                    option::kExpectedColumn, in_quotes(*named_), count_of(best->mismatches, "value"),
                    in_quotes(best->first_mismatch));
  }
  for (const auto& [position, label] : best->labels) sheets[best->prompt][position].given = label;
  return fmt::format("{} labels already, from {}; those that are probably wrong come first",
                     count_of(best->labels.size(), "item") + (best->labels.size() == 1 ? " has" : " have"),
                     best->column ? "the column " + in_quotes(*best->column) : "the names of their folders");
}

}  // namespace ommat
