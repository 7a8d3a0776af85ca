#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace ommat {

// An event's data and the line being read, together.
inline constexpr std::size_t kMaxStreamEventBytes = 4 * kMiB;

// All three texts are valid UTF-8.
struct StreamEvent {
  std::string type = "message";
  std::string data;
  std::string id;                       // its own, or else the last one that the stream set
  std::optional<std::uint64_t> number;  // its own numeric id, or else the sequence_number of its JSON object

  bool operator==(const StreamEvent&) const = default;
};

// Reads the WHATWG event-stream format from chunks that are cut anywhere, over any number of connections.
class EventStreamParser {
 public:
  explicit EventStreamParser(std::size_t max_event_bytes = kMaxStreamEventBytes) : max_event_bytes_(max_event_bytes) {}

  // The events that this chunk completes. Throws at one over the limit.
  std::vector<StreamEvent> push(std::string_view chunk);

  // The next chunk opens a new connection. Drops the half-read event, and from now on each whose number is not newer
  // than the last that was delivered.
  void reconnect();

  // Of the last event that was delivered.
  [[nodiscard]] const std::string& last_id() const { return last_id_; }

  // Whether repeated events could be told from new ones: events were delivered, and each had a number.
  [[nodiscard]] bool can_resume() const { return last_number_ && all_numbered_; }

  // The wait before a reconnect that the stream asked for.
  [[nodiscard]] std::optional<std::chrono::milliseconds> retry() const { return retry_; }

 private:
  struct Connection {
    std::string line;
    bool at_first_line = true;
    bool after_carriage_return = false;
    std::string type;
    std::string data;
    std::string id;
    bool id_is_own = false;
  };

  void take_field(std::string_view line);
  std::optional<StreamEvent> end_event();

  std::size_t max_event_bytes_;
  Connection connection_;
  std::string last_id_;
  std::optional<std::uint64_t> last_number_;
  std::optional<std::chrono::milliseconds> retry_;
  bool all_numbered_ = true;
  bool reconnected_ = false;
};

}  // namespace ommat
