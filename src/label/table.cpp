#include "label/table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/ascii.h"
#include "base/completion_json.h"
#include "base/json.h"

namespace ommat {
namespace {

using ColumnType = OutputColumn::Type;

constexpr int kMostSchemaHops = 8;
constexpr auto kAnswerColumnNames = std::to_array<const char*>(
    {"answer", "finish_reason", "probability", "probabilities", "choices_mass", "answered_by"});

// Whether it could be taken for a part of this job's answers, as an earlier job's `probability_2` would be.
bool is_answer_column_name(std::string_view name) {
  const std::size_t last = name.find_last_not_of("0123456789");
  if (last + 1 < name.size() && last != name.npos && name[last] == '_') name = name.substr(0, last);
  return std::ranges::count(kAnswerColumnNames, name) > 0;
}

const Json& resolve_references(const Json& schema, const Json& root) {
  const Json* at = &schema;
  for (int hop = 0; hop < kMostSchemaHops; ++hop) {
    const std::string target = text_at(*at, "$ref");
    if (!target.starts_with("#/") || target.find('~') != std::string::npos) break;
    const Json::json_pointer pointer(target.substr(1));
    if (!root.contains(pointer)) break;
    at = &root.at(pointer);
  }
  return *at;
}

// JSON Schema's names for what a value may be; "any" where the schema does not say.
void collect_value_types(const Json& given, const Json& root, int depth, std::set<std::string>& types) {
  const Json& schema = resolve_references(given, root);
  const auto listed = [&schema](const char* key) {
    return schema.at(key).is_array() && std::string_view(key) != "const" ? schema.at(key)
                                                                         : Json::array({schema.at(key)});
  };
  if (schema.contains("type")) {
    for (const Json& type : listed("type")) types.insert(type.is_string() ? type.get<std::string>() : "any");
  } else if (schema.contains("enum") || schema.contains("const")) {
    for (const Json& value : listed(schema.contains("enum") ? "enum" : "const")) {
      types.insert(value.is_number_integer() ? "integer" : value.type_name());
    }
  } else if (const char* key = schema.contains("anyOf")   ? "anyOf"
                               : schema.contains("oneOf") ? "oneOf"
                                                          : "allOf";
             schema.contains(key) && depth < 2) {
    for (const Json& branch : listed(key)) collect_value_types(branch, root, depth + 1, types);
  } else {
    types.insert("any");
  }
}

ColumnType column_type_of(const Json& schema, const Json& root) {
  std::set<std::string> types;
  collect_value_types(schema, root, 0, types);
  types.erase("null");
  if (types.contains("number")) types.erase("integer");
  const std::string type = types.size() == 1 ? *types.begin() : "any";
  if (type == "string") return ColumnType::text;
  if (type == "integer") return ColumnType::integer;
  if (type == "number") return ColumnType::real;
  return type == "boolean" ? ColumnType::boolean : ColumnType::json;
}

std::vector<OutputColumn> schema_fields(const std::string& text) {
  const Json root = parse_json(text, "the schema");
  const Json& properties = json_at(resolve_references(root, root), "properties");
  std::vector<OutputColumn> fields;
  if (!properties.is_object()) return fields;
  for (const auto& property : properties.items()) {
    fields.push_back({property.key(), column_type_of(property.value(), root)});
  }
  return fields;
}

// Null where the value does not fit, as when an upstream ignores the schema.
OutputCell field_cell(const Json& value, ColumnType type) {
  if (value.is_null()) return {};
  if (type == ColumnType::json) return to_text(value);
  if (type == ColumnType::text && value.is_string()) return value.get<std::string>();
  if (type == ColumnType::boolean && value.is_boolean()) return value.get<bool>();
  if (!value.is_number()) return {};
  const auto number = value.get<double>();
  if (type == ColumnType::real) return number;
  const bool is_whole = std::abs(number) < 0x1p63 && std::trunc(number) == number;
  return type == ColumnType::integer && is_whole ? OutputCell(value.get<std::int64_t>()) : OutputCell();
}

}  // namespace

LabelTable::LabelTable(const LabelQuestions& questions, const Source& source)
    : prompts_(questions.prompts.size()), ids_(source), columns_(ids_.columns()) {
  // A schema field's column must differ from the fixed names, used here or not, even to SQL, which ignores case.
  // Only `path` and `answered_by` are renamed in its place.
  const auto suffix = [](std::size_t prompt) { return prompt == 0 ? "" : fmt::format("_{}", prompt + 1); };
  std::set<std::string> taken = {"", "id", "error", "index", "episode_index", "frame_index", "timestamp", "camera"};
  for (std::size_t prompt = 0; prompt < prompts_; ++prompt) {
    for (const char* name : kAnswerColumnNames) taken.insert(name + suffix(prompt));
    taken.erase("answered_by" + suffix(prompt));
  }
  for (std::size_t prompt = 0; prompt < prompts_; ++prompt) {
    const std::vector<std::string>& choices = questions.choices(prompt);
    const std::optional<std::string>& schema = questions.schema(prompt);
    answers_.push_back({choices.size(), schema ? schema_fields(*schema) : std::vector<OutputColumn>(),
                        questions.request.thinking.enabled == true, questions.markdown});
    columns_.push_back({"answer" + suffix(prompt)});
    columns_.push_back({"finish_reason" + suffix(prompt)});
    if (questions.markdown) columns_.push_back({"doctags"});
    if (!choices.empty()) {
      columns_.push_back({"probability" + suffix(prompt), ColumnType::real});
      columns_.push_back({"probabilities" + suffix(prompt), ColumnType::reals, choices});
      columns_.push_back({"choices_mass" + suffix(prompt), ColumnType::real});
    }
    if (answers_.back().has_reasoning) {
      columns_.push_back({"reasoning_content" + suffix(prompt)});
      taken.insert(columns_.back().name);
    }
    for (const OutputColumn& field : answers_.back().fields) {
      std::string name = field.name + suffix(prompt);
      while (!taken.insert(ascii::lower(name)).second) name.insert(0, "answer_");
      columns_.push_back({std::move(name), field.type});
    }
  }
  columns_.push_back({"error"});
  for (std::size_t prompt = 0; prompt < prompts_; ++prompt) {
    columns_.push_back({unclaimed_column_name("answered_by" + suffix(prompt), columns_)});
  }
  source_columns_.emplace(source, columns_, is_answer_column_name);
  columns_.insert(columns_.end(), source_columns_->columns().begin(), source_columns_->columns().end());
}

OutputRow LabelTable::row(const JobItem& item, const std::vector<Label>& labels,
                          const std::optional<std::string>& error) const {
  OutputRow row = ids_.row(item);
  row.reserve(columns_.size());
  for (std::size_t i = 0; i < labels.size(); ++i) answers_.at(i).add_cells(labels[i], row);
  const std::size_t answers_end = columns_.size() - source_columns_->columns().size();
  row.resize(answers_end - prompts_ - 1);
  row.push_back(cell_or_null(error));
  for (const Label& label : labels) row.emplace_back(std::string(name_of(label.answered_by)));
  row.resize(answers_end);
  source_columns_->add_cells(item, row);
  return row;
}

void LabelTable::AnswerColumns::add_cells(const Label& label, OutputRow& row) const {
  row.emplace_back(label.answer);
  row.emplace_back(std::string(name_of(label.reason)));
  if (has_doctags) row.push_back(cell_or_null(label.doctags));
  if (label.choice_scores && label.choice_scores->probabilities.size() == choices && choices > 0) {
    const std::vector<double>& probabilities = label.choice_scores->probabilities;
    row.emplace_back(std::ranges::max(probabilities));
    row.emplace_back(probabilities);
    OutputCell& mass = row.emplace_back();
    if (label.answered_by == AnsweredBy::model) mass = label.choice_scores->mass;
  } else if (choices > 0) {
    row.resize(row.size() + 3);
  }
  if (has_reasoning) row.emplace_back(label.reasoning);
  if (fields.empty()) return;
  const Json object = json_or_discarded(label.answer);
  for (const OutputColumn& field : fields) row.push_back(field_cell(json_at(object, field.name), field.type));
}

}  // namespace ommat
