#include "lerobot/meta_json.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/json.h"
#include "lerobot/finding.h"
#include "storage/store.h"

namespace ommat {
namespace {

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

bool read_meta_json(const Store& store, std::string_view path, Json& json) {
  const SharedSource file = store.find(path);
  if (!file) return false;
  if (file->size() > kMaxMetaJsonBytes) {
    throw Damage(flaw::kMetadata, "{}: is larger than the limit of {}", store.name_of(path),
                 format_size(kMaxMetaJsonBytes));
  }
  json = parse_python_json(as_text(file->read({0, file->size()})), store.name_of(path));
  return true;
}

bool read_meta_lines(const Store& store, std::string_view path,
                     const std::function<void(const Json& line, const std::string& where)>& on_line) {
  const SharedSource file = store.find(path);
  if (!file) return false;
  const std::string name = store.name_of(path);
  std::string pending;
  std::int64_t number = 0;
  for (std::uint64_t offset = 0; offset < file->size();) {
    const ByteRange block{offset, std::min(4 * kMiB, file->size() - offset)};
    offset = block.end();
    pending += as_text(file->read(block));
    if (offset == file->size()) pending += '\n';

    std::size_t start = 0;
    for (std::size_t end = pending.find('\n'); end != std::string::npos; end = pending.find('\n', start)) {
      const std::string_view line = ascii::trim(std::string_view(pending).substr(start, end - start));
      start = end + 1;
      const std::string where = fmt::format("{}, line {}", name, ++number);
      if (!line.empty() && line != "\xEF\xBB\xBF") on_line(parse_python_json(line, where), where);
    }
    pending.erase(0, start);
    if (pending.size() > kMaxMetaJsonBytes) {
      throw Damage(flaw::kMetadata, "{}: has a line above the limit of {}", name, format_size(kMaxMetaJsonBytes));
    }
  }
  return true;
}

std::optional<double> number_at(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_number()) return std::nullopt;
  return found->get<double>();
}

}  // namespace ommat
