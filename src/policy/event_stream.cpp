#include "policy/event_stream.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/error.h"
#include "base/unicode.h"

namespace ommat {
namespace {

constexpr std::string_view kJsonSpace = " \t\n";
// An id is copied into every later event, so a longer one would make a short chunk cost more than its own length.
constexpr std::size_t kMaxIdBytes = 1024;

std::string_view without_leading_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kJsonSpace), text.size()));
}

// Only the outermost object's member counts, so a model's words or a nested value cannot pose as one.
std::optional<std::uint64_t> sequence_number(std::string_view json) {
  constexpr std::string_view kKey = R"("sequence_number")";
  if (!without_leading_space(json).starts_with('{')) return std::nullopt;
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (quoted) {
      if (c == '\\') ++i;
      quoted = c != '"';
      continue;
    }
    if (depth == 1 && json.substr(i).starts_with(kKey)) {
      std::string_view rest = without_leading_space(json.substr(i + kKey.size()));
      if (rest.starts_with(':')) {
        rest = without_leading_space(rest.substr(1));
        return ascii::to_number(rest.substr(0, rest.find_first_of(",} \t\n")));
      }
    }
    quoted = c == '"';
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
  }
  return std::nullopt;
}

}  // namespace

std::vector<StreamEvent> EventStreamParser::push(std::string_view chunk) {
  std::vector<StreamEvent> events;
  Connection& now = connection_;
  while (!chunk.empty()) {
    if (std::exchange(now.after_carriage_return, false) && chunk.front() == '\n') {
      chunk.remove_prefix(1);
      continue;
    }
    const std::string_view piece = chunk.substr(0, chunk.find_first_of("\r\n"));
    if (now.data.size() + now.line.size() + piece.size() > max_event_bytes_) {
      throw failure("an event is over the limit of {}", format_size(max_event_bytes_));
    }
    now.line += piece;
    if (piece.size() == chunk.size()) break;
    now.after_carriage_return = chunk[piece.size()] == '\r';
    chunk.remove_prefix(piece.size() + 1);

    if (std::exchange(now.at_first_line, false)) now.line = std::string(without_bom(now.line));
    if (!now.line.empty()) {
      take_field(repair_utf8(now.line));
      now.line.clear();
    } else if (std::optional<StreamEvent> event = end_event()) {
      events.push_back(std::move(*event));
    }
  }
  return events;
}

void EventStreamParser::reconnect() {
  connection_ = {.id = last_id_};
  reconnected_ = true;
}

// A comment is a field with no name.
void EventStreamParser::take_field(std::string_view line) {
  const std::string_view name = line.substr(0, line.find(':'));
  std::string_view value = line.substr(std::min(name.size() + 1, line.size()));
  if (value.starts_with(' ')) value.remove_prefix(1);

  if (name == "data") {
    connection_.data.append(value).push_back('\n');
  } else if (name == "event") {
    connection_.type = value;
  } else if (name == "id" && value.find('\0') == std::string_view::npos) {
    if (value.size() > kMaxIdBytes) throw failure("an event's id is over the limit of {}", format_size(kMaxIdBytes));
    connection_.id = value;
    connection_.id_is_own = true;
  } else if (name == "retry") {
    if (const auto wait = ascii::to_number<std::uint32_t>(value)) retry_ = std::chrono::milliseconds(*wait);
  }
}

std::optional<StreamEvent> EventStreamParser::end_event() {
  StreamEvent event{.type = std::exchange(connection_.type, {}), .data = std::exchange(connection_.data, {})};
  const bool id_is_own = std::exchange(connection_.id_is_own, false);
  if (event.data.empty()) return std::nullopt;
  event.data.pop_back();
  if (event.type.empty()) event.type = "message";
  event.id = connection_.id;
  if (id_is_own) event.number = ascii::to_number(event.id);
  if (!event.number) event.number = sequence_number(event.data);

  if (reconnected_ && event.number && event.number <= last_number_) {
    connection_.id = last_id_;
    return std::nullopt;
  }
  last_id_ = event.id;
  all_numbered_ = all_numbered_ && event.number;
  if (event.number) last_number_ = event.number;
  return event;
}

}  // namespace ommat
