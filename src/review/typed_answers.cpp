#include "review/typed_answers.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "base/unicode.h"
#include "reports/text.h"

namespace ommat {
namespace {

bool has_schema_type(const Json& value, const Json& type) {
  if (type.is_array()) return std::ranges::any_of(type, [&](const Json& one) { return has_schema_type(value, one); });
  return type == "integer" ? value.is_number_integer() : type == value.type_name();
}

// The part of JSON Schema that decides the columns of labels.parquet. A value of another type would be null there.
void require_fit(const Json& value, const Json& schema, const std::string& name) {
  if (!schema.is_object()) return;
  if (schema.contains("type") && !has_schema_type(value, schema.at("type"))) {
    throw bad_input("{} is {}, and the job's schema wants the type {}", name, in_quotes(to_text(value)),
                    to_text(schema.at("type")));
  }
  if (const Json allowed = schema.value("enum", Json());
      allowed.is_array() && std::ranges::count(allowed, value) == 0) {
    throw bad_input("{} is {}; give one of {}", name, in_quotes(to_text(value)), to_text(allowed));
  }
  if (!value.is_object()) return;
  for (const Json& key : schema.value("required", Json::array())) {
    if (key.is_string() && !value.contains(key.get<std::string>())) {
      throw bad_input("{} lacks {}, which the job's schema requires", name, in_quotes(key.get<std::string>()));
    }
  }
  const Json properties = schema.value("properties", Json::object());
  for (const auto& member : value.items()) {
    if (properties.contains(member.key())) {
      require_fit(member.value(), properties.at(member.key()), "the answer's " + in_quotes(member.key()));
    }
  }
}

}  // namespace

TypedAnswers::TypedAnswers(const LabelQuestions& questions, std::size_t prompt)
    : choices_(questions.choices(prompt)), schema_(questions.schema(prompt)) {
  for (std::size_t choice = 0; choice < choices_.size(); ++choice) {
    const auto [spelling, is_new] = spellings_.try_emplace(fold_text(ascii::trim(choices_[choice])), choice);
    if (!is_new) spelling->second.reset();
  }
}

std::optional<std::size_t> TypedAnswers::choice_named(std::string_view text) const {
  for (const std::string_view exact : {text, ascii::trim(text)}) {
    const auto found = std::ranges::find(choices_, exact);
    if (found != choices_.end()) return static_cast<std::size_t>(found - choices_.begin());
  }
  const auto alike = spellings_.find(ascii::trim(fold_text(text)));
  return alike == spellings_.end() ? std::nullopt : alike->second;
}

std::string TypedAnswers::read(std::string_view text) const {
  if (text.size() > kMaxCheckBytes) {
    throw bad_input("the answer is longer than {}; give a shorter one", format_size(kMaxCheckBytes));
  }
  if (!choices_.empty()) {
    if (const std::optional<std::size_t> choice = choice_named(text)) return choices_[*choice];
    throw bad_input("the answer {} is not among the job's choices; give one of {}", in_quotes(text),
                    without_control_characters(fmt::to_string(fmt::join(choices_, ", ")), '?'));
  }
  std::string answer = repair_utf8(ascii::trim(text));
  if (schema_) require_fit(parse_json(answer, "the answer"), parse_json(*schema_, "the schema"), "the answer");
  return answer;
}

}  // namespace ommat
