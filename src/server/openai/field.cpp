#include "server/openai/field.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace ommat::openai {
namespace {

constexpr std::size_t kMaxShownBytes = 100;

std::string described(const Json& value) {
  if (value.is_structured()) return fmt::format("an {}", value.type_name());
  return value.is_string() ? shown(value.get_ref<const std::string&>()) : to_text(value);
}

}  // namespace

Field::Field(std::shared_ptr<const Json> value, std::string path) : value_(std::move(value)), path_(std::move(path)) {
  if (value_ && value_->is_null()) value_.reset();
}

Field Field::parse_body(std::string_view body) {
  auto value =
      std::make_shared<const Json>(parse_json(body, "the request's body", {kMaxBodyValues, kMaxObjectMembers}));
  if (!value->is_object()) throw bad_input("the request's body: must be a JSON object, but is {}", described(*value));
  return {std::move(value), ""};
}

Field Field::member(std::string_view name, const Json* value) const {
  return {{value_, value}, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", name.substr(0, kMaxShownBytes))};
}

HttpError invalid(const std::string& name, std::string_view why) {
  return {400, "invalid_value", fmt::format("{}: {}", name, why), name};
}

HttpError Field::invalid(std::string_view why) const { return openai::invalid(path_, why); }

HttpError Field::unsupported(std::string_view why) const {
  return {400, "unsupported_parameter", fmt::format("{}: {}", path_, why), path_};
}

void Field::expect(bool holds, std::string_view wanted) const {
  if (holds) return;
  if (value_) throw invalid(fmt::format("must be {}, but is {}", wanted, described(*value_)));
  throw HttpError(400, "missing_required_parameter", fmt::format("{}: is missing; give {}", path_, wanted), path_);
}

bool Field::is_array() const { return value_ && value_->is_array(); }
bool Field::is_object() const { return value_ && value_->is_object(); }
bool Field::is_text() const { return value_ && value_->is_string(); }

const std::string& Field::text(std::size_t max_bytes) const {
  expect(is_text(), "a string");
  const auto& text = value_->get_ref<const std::string&>();
  if (text.size() > max_bytes) throw invalid(fmt::format("has {} bytes, but the limit is {}", text.size(), max_bytes));
  return text;
}

std::string Field::text_or(std::string_view fallback, std::size_t max_bytes) const {
  return value_ ? text(max_bytes) : std::string(fallback);
}

std::string Field::one_of(Names names) const {
  if (!is_text() || std::ranges::find(names, text()) == names.end()) {
    expect(false, fmt::format("{}\"{}\"", names.size() > 1 ? "one of " : "", fmt::join(names, "\", \"")));
  }
  return text();
}

std::string Field::one_of(Names names, std::string_view fallback) const {
  return value_ ? one_of(names) : std::string(fallback);
}

bool Field::flag_or(bool fallback) const {
  if (!value_) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

double Field::number(double least, double most) const {
  const double number = value_ && value_->is_number() ? value_->get<double>() : NAN;
  expect(number >= least && number <= most, fmt::format("a number from {} to {}", least, most));
  return number;
}

double Field::number_or(double fallback, double least, double most) const {
  return value_ ? number(least, most) : fallback;
}

std::int64_t Field::integer(std::int64_t least, std::int64_t most) const {
  const double number = value_ && value_->is_number() ? value_->get<double>() : NAN;
  expect(number >= static_cast<double>(least) && number <= static_cast<double>(most) && number == std::floor(number),
         fmt::format("an integer from {} to {}", least, most));
  return static_cast<std::int64_t>(number);
}

std::uint64_t Field::bits() const {
  expect(value_ && value_->is_number_integer(), "an integer of at most 64 bits");
  return value_->get<std::uint64_t>();
}

std::vector<Field> Field::items(std::size_t most) const {
  if (!value_) return {};
  expect(value_->is_array(), "an array");
  if (value_->size() > most) throw invalid(fmt::format("has {} items, but the limit is {}", value_->size(), most));
  std::vector<Field> items;
  for (const Json& item : *value_) {
    items.push_back({{value_, &item}, fmt::format("{}[{}]", path_, items.size())});
    if (!items.back()) throw items.back().invalid("is null; leave it out");
  }
  return items;
}

std::vector<std::pair<std::string, Field>> Field::members(std::size_t most) const {
  if (!value_) return {};
  expect(value_->is_object(), "an object");
  if (value_->size() > most) throw invalid(fmt::format("has {} members, but the limit is {}", value_->size(), most));
  std::vector<std::pair<std::string, Field>> members;
  for (const auto& [name, value] : value_->get_ref<const Json::object_t&>()) {
    members.emplace_back(name, member(name, &value));
  }
  return members;
}

std::string Field::json_or(std::string_view fallback) const {
  return value_ ? to_text(*value_) : std::string(fallback);
}

std::string Field::object_json() const {
  expect(value_ && value_->is_object(), "an object");
  return to_text(*value_);
}

void Field::refuse_unless(Names harmless) const {
  const auto equals = [&](std::string_view text) { return *value_ == parse_json(text, path_); };
  if (!value_ || std::ranges::any_of(harmless, equals)) return;
  if (harmless.size() == 0) throw unsupported("is not supported; leave it out");
  throw unsupported(fmt::format("is supported only as {}; leave it out", fmt::join(harmless, " or ")));
}

Object::Object(Field field) : field_(std::move(field)) {
  if (field_) field_.expect(field_.value_->is_object(), "an object");
}

Field Object::operator[](std::string_view name) {
  known_.push_back(name);
  return field_.member(name, field_ ? &json_at(*field_.value_, name) : nullptr);
}

void Object::ignore(Names names) { known_.insert(known_.end(), names); }

void Object::finish() const {
  for (const auto& [name, member] : field_.members()) {
    if (!member || std::ranges::find(known_, name) != known_.end()) continue;
    throw HttpError(
        400, "unknown_parameter",
        fmt::format("{}: is not a field that this server knows; check its spelling, or leave it out", member.path()),
        member.path());
  }
}

std::string shown(std::string_view text) {
  return to_text(text.substr(0, kMaxShownBytes)) + (text.size() > kMaxShownBytes ? "..." : "");
}

}  // namespace ommat::openai
