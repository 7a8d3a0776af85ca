#include "lerobot/meta_json.h"

#include "base/ascii.h"
#include "base/byte_reading.h"
#include "base/encoding.h"
#include "base/fallback.h"
#include "base/json.h"
#include "lerobot/finding.h"
#include "storage/store.h"

namespace ommat {
namespace {

// nlohmann's lexer refuses NaN and Infinity before any SAX event, so they are replaced in the text.
Json parse_python_json(std::string_view text, std::string_view name) {
  if (text.find("NaN") == std::string_view::npos && text.find("Infinity") == std::string_view::npos) {
    return parse_json(text, name);
  }
  std::string strict;
  bool quoted = false;
  while (!text.empty()) {
    std::size_t word = 0;
    for (const std::string_view special : {"NaN", "Infinity", "-Infinity"}) {
      if (!quoted && text.starts_with(special)) word = special.size();
    }
    const std::string_view taken = text.substr(0, word > 0 ? word : quoted && text.front() == '\\' ? 2 : 1);
    if (taken == "\"") quoted = !quoted;
    strict += word > 0 ? "null" : taken;
    text.remove_prefix(taken.size());
  }
  return parse_json(strict, name);
}

}  // namespace

SharedSource find_optional_file(const Store& store, std::string_view path) {
  return store.can_list() ? store.find(path) : unless_bad_input([&] { return store.find(path); });
}

bool read_meta_json(const Store& store, std::string_view path, Json& json) {
  const SharedSource file = store.find(path);
  if (!file) return false;
  if (file->size() > kMaxMetaJsonBytes) {
    throw Damage(flaw::kMetadata, "{}: is larger than the limit of {}", store.name_of(path),
                 format_size(kMaxMetaJsonBytes));
  }
  json = parse_python_json(as_text(file->read_all()), store.name_of(path));
  return true;
}

bool read_meta_lines(const Store& store, std::string_view path,
                     const std::function<void(const Json& line, const std::string& where)>& on_line) {
  const SharedSource file = store.find(path);
  if (!file) return false;
  const std::string name = store.name_of(path);
  std::int64_t number = 0;
  for_each_line(*file, kMaxMetaJsonBytes, {}, [&](std::string_view line, std::uint64_t) {
    if (line.size() > kMaxMetaJsonBytes) {
      throw Damage(flaw::kMetadata, "{}: has a line above the limit of {}", name, format_size(kMaxMetaJsonBytes));
    }
    const std::string where = fmt::format("{}, line {}", name, ++number);
    line = ascii::trim(line);
    if (!without_bom(line).empty()) on_line(parse_python_json(line, where), where);
    return true;
  });
  return true;
}

Json camera_details(const Json& entry) {
  Json details = Json::object();
  for (const char* key : {"video_info", "info"}) {
    if (json_at(entry, key).is_object()) details.update(entry[key]);
  }
  return details;
}

std::optional<double> number_at(const Json& object, std::string_view key) {
  const Json& value = json_at(object, key);
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

}  // namespace ommat
