#include <vector>

#include "base/utf8.h"
#include "fuzzer.h"
#include "policy/event_stream.h"

namespace {

// The stream twice over, with a reconnect between, in chunks of `step` bytes.
std::vector<ommat::StreamEvent> read_twice(std::string_view text, std::size_t step) {
  ommat::EventStreamParser parser(/*max_event_bytes=*/2048);
  std::vector<ommat::StreamEvent> events;
  for (int connection = 0; connection < 2; ++connection) {
    for (std::size_t at = 0; at < text.size(); at += step) {
      for (ommat::StreamEvent& event : parser.push(text.substr(at, step))) events.push_back(std::move(event));
    }
    parser.reconnect();
  }
  return events;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ommat;
  const std::string_view text = as_text({data, size});
  std::vector<StreamEvent> whole;
  std::vector<StreamEvent> cut;
  fuzz::succeeds([&] { whole = read_twice(text, size); });
  fuzz::succeeds([&] { cut = read_twice(text, 1 + size % 7); });
  fuzz::require(whole == cut, "the events do not depend on the cuts");
  for (const StreamEvent& event : whole) {
    fuzz::require(is_utf8(event.type) && is_utf8(event.data) && is_utf8(event.id), "an event is UTF-8");
  }
  return 0;
}
