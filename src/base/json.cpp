#include "base/json.h"

#include "base/encoding.h"
#include "base/error.h"

namespace ommat {
namespace {

// The public parser callback could check the same, but takes quadratic time over an array of objects.
using JsonBuilder = nlohmann::detail::json_sax_dom_parser<Json, nlohmann::detail::contiguous_bytes_input_adapter>;

// Checks the limits as the value is built. Depth is limited since copying and printing a value recurse.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): sax_parse calls them by the static type.
class LimitedJsonBuilder : public JsonBuilder {
 public:
  LimitedJsonBuilder(Json& result, std::string_view name, const JsonLimits& limits)
      : JsonBuilder(result), name_(name), limits_(limits) {}

  bool null() { return count() && JsonBuilder::null(); }
  bool boolean(bool value) { return count() && JsonBuilder::boolean(value); }
  bool number_integer(std::int64_t value) { return count() && JsonBuilder::number_integer(value); }
  bool number_unsigned(std::uint64_t value) { return count() && JsonBuilder::number_unsigned(value); }
  bool number_float(double value, const std::string& text) { return count() && JsonBuilder::number_float(value, text); }
  bool string(std::string& value) { return count() && JsonBuilder::string(value); }
  bool start_array(std::size_t size) { return enter() && JsonBuilder::start_array(size); }
  bool start_object(std::size_t size) { return enter() && JsonBuilder::start_object(size); }
  bool end_array() { return leave() && JsonBuilder::end_array(); }
  bool end_object() { return leave() && JsonBuilder::end_object(); }

  bool key(std::string& name) {
    if (++members_.back() <= limits_.members) return JsonBuilder::key(name);
    throw bad_input("{}: has an object past the limit of {} members; send fewer", name_, limits_.members);
  }

 private:
  bool count() {
    if (values_++ <= limits_.values) return true;
    throw bad_input("{}: holds more than the limit of {} values; send less", name_, limits_.values);
  }

  bool enter() {
    members_.push_back(0);
    if (std::ssize(members_) <= kMaxJsonDepth) return count();
    throw bad_input("{}: nests deeper than the limit of {} levels", name_, kMaxJsonDepth);
  }

  bool leave() {
    members_.pop_back();
    return true;
  }

  std::string_view name_;
  JsonLimits limits_;
  std::size_t values_ = 0;
  std::vector<std::size_t> members_;  // so far, of each open array or object
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

Json parse_json(std::string_view text, std::string_view name, const JsonLimits& limits) {
  refuse_utf16(text, name);
  try {
    Json result;
    LimitedJsonBuilder builder(result, name, limits);
    Json::sax_parse(text, &builder);
    return result;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw bad_input("{}: is not valid JSON ({}); fix it or get a new copy", name,
                    reason.substr(reason.find("] ") + 2, 200));
  }
}

Json from_text(std::string_view text) { return Json::parse(text); }

Json json_or_discarded(std::string_view text) {
  try {
    return parse_json(text, "");
  } catch (const Error&) {
    return Json::value_t::discarded;
  }
}

bool is_json(std::string_view text) { return Json::accept(text); }

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string unquoted_text(const Json& json) { return json.is_string() ? json.get<std::string>() : to_text(json); }

const Json& json_at(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found != object.end() ? *found : kNull;
}

std::string text_at(const Json& object, std::string_view key) {
  const Json& value = json_at(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace ommat
