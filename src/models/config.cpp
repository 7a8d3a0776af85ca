#include "models/config.h"

#include <algorithm>

#include "base/file.h"
#include "base/json.h"
#include "base/units.h"

namespace ommat {
namespace {

constexpr std::uint64_t kMaxConfigBytes = 32 * kMiB;

}  // namespace

Config Config::read(const std::filesystem::path& file) {
  auto json = std::make_shared<const Json>(parse_json(as_text(read_file(file, kMaxConfigBytes)), file.string()));
  if (!json->is_object()) throw bad_input("{}: holds no JSON object; get a new copy of it", file.string());
  return {std::move(json), file.string(), ""};
}

Config Config::read_if_present(const std::filesystem::path& file) {
  std::error_code unreadable;
  if (std::filesystem::exists(file, unreadable)) return read(file);
  return {std::make_shared<const Json>(Json::object()), file.string(), ""};
}

const Json* Config::find(std::string_view key) const {
  const auto found = json_->find(key);
  return found == json_->end() || found->is_null() ? nullptr : &*found;
}

Config Config::section(std::string_view key) const {
  const Json* value = find(key);
  if (value != nullptr && !value->is_object()) throw wrong(key, "must be an object");
  return {value != nullptr ? std::shared_ptr<const Json>(json_, value) : std::make_shared<const Json>(Json::object()),
          file_, fmt::format("{}{}.", prefix_, key)};
}

std::size_t Config::size(std::string_view key, std::optional<std::size_t> fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr || !value->is_number_unsigned() || *value < 1 || *value > kMaxSize) {
    throw wrong(key, fmt::format("must be a whole number from 1 to {}", kMaxSize));
  }
  return *value;
}

std::size_t Config::count(std::string_view key, std::size_t fallback) const {
  const Json* value = find(key);
  if (value == nullptr) return fallback;
  return *value == 0 ? 0 : size(key);
}

double Config::positive(std::string_view key, std::optional<double> fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr || !value->is_number() || *value <= 0) throw wrong(key, "must be a positive number");
  return *value;
}

std::string Config::text(std::string_view key, const char* fallback) const {
  const Json* value = find(key);
  if (value == nullptr && fallback != nullptr) return fallback;
  if (value == nullptr || !value->is_string()) throw wrong(key, "must be a string");
  return *value;
}

bool Config::flag(std::string_view key, bool fallback) const {
  const Json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) throw wrong(key, "must be true or false");
  return *value;
}

std::vector<double> Config::numbers(std::string_view key) const {
  std::vector<double> result;
  const Json* value = find(key);
  if (value == nullptr) return result;
  // A lone number iterates as itself.
  for (const Json& item : *value) {
    if (!item.is_number() || value->is_object()) throw wrong(key, "must be a number or a list of numbers");
    result.push_back(item);
  }
  return result;
}

std::vector<std::string> Config::texts(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_array() || !std::ranges::all_of(*value, &Json::is_string))
    throw wrong(key, "must be a list of strings");
  return *value;
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  for (const auto& item : json_->items()) keys.push_back(item.key());
  return keys;
}

void Config::require(std::string_view key, const char* only) const {
  if (text(key, only) != only) throw wrong(key, fmt::format("ommat runs only \"{}\"; choose another model", only));
}

Error Config::wrong(std::string_view key, std::string_view wanted) const {
  const Json* value = find(key);
  return bad_input("{}: '{}{}' is {}, but {}", file_, prefix_, key,
                   value != nullptr ? to_text(*value).substr(0, 80) : "missing", wanted);
}

}  // namespace ommat
