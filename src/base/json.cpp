#include "base/json.h"

#include "base/error.h"

namespace ommat {
namespace {

// Copying and printing a value recurse, so depth is bounded before one is built.
bool is_too_deep(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxJsonDepth) return true;
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return false;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view name) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw bad_input("{}: is saved as UTF-16; save it as UTF-8", name);
  }
  if (is_too_deep(text)) throw bad_input("{}: nests deeper than the limit of {} levels", name, kMaxJsonDepth);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw bad_input("{}: is not valid JSON ({}); mend it or get a new copy", name,
                    reason.substr(reason.find("] ") + 2, 200));
  }
}

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace ommat
