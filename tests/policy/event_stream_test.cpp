#include "policy/event_stream.h"

#include <gmock/gmock.h>

#include <array>

#include "base/error.h"
#include "base/random.h"
#include "base/utf8.h"

namespace ommat {
namespace {

using namespace std::literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Events = std::vector<StreamEvent>;

std::vector<std::string> data_of(const Events& events) {
  std::vector<std::string> data;
  data.reserve(events.size());
  for (const StreamEvent& event : events) data.push_back(event.data);
  return data;
}

void append(Events& events, const Events& more) { events.insert(events.end(), more.begin(), more.end()); }

// The standard's own steps, on the whole stream at once.
Events read_whole(std::string_view bytes) {
  std::string text = Utf8Stream().push(bytes);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  for (std::size_t at = 0; (at = text.find('\r')) != std::string::npos;) {
    text.replace(at, text.compare(at, 2, "\r\n") == 0 ? 2 : 1, "\n");
  }
  Events events;
  std::string type, data, id, own_id;
  for (std::size_t end = 0; (end = text.find('\n')) != std::string::npos; text.erase(0, end + 1)) {
    const std::string line = text.substr(0, end);
    const std::size_t colon = line.find(':');
    const std::string name = line.substr(0, colon);
    std::string value = colon == std::string::npos ? "" : line.substr(colon + 1);
    if (value.starts_with(' ')) value.erase(0, 1);
    if (name == "event") type = value;
    if (name == "data") data += value + "\n";
    if (name == "id" && value.find('\0') == std::string::npos) id = own_id = value;
    if (!line.empty()) continue;
    if (!data.empty()) {
      events.push_back({type.empty() ? "message" : type, data.substr(0, data.size() - 1), id});
      if (!own_id.empty() && own_id.find_first_not_of("0123456789") == std::string::npos) {
        events.back().number = std::stoull(own_id);
      }
    }
    type = data = own_id = "";
  }
  return events;
}

TEST(EventStream, ReadsTheStandardsExamples) {
  EXPECT_THAT(data_of(EventStreamParser().push("data: YHOO\ndata: +2\ndata: 10\n\n")), ElementsAre("YHOO\n+2\n10"));
  EXPECT_THAT(data_of(EventStreamParser().push("data\n\ndata\ndata\n\ndata:")), ElementsAre("", "\n"));
  EXPECT_THAT(data_of(EventStreamParser().push("data:test\n\ndata: test\n\n")), ElementsAre("test", "test"));
  EXPECT_THAT(EventStreamParser().push(": test stream\n\ndata: first event\nid: 1\n\ndata:second event\nid\n\n"
                                       "data:  third event\n\n"),
              ElementsAre(StreamEvent{.data = "first event", .id = "1", .number = 1},
                          StreamEvent{.data = "second event"}, StreamEvent{.data = " third event"}));
}

TEST(EventStream, ACutAtAnyByteChangesNothing) {
  const std::string_view stream =
      "\xEF\xBB\xBF"
      "event: a\r\nid: 7\rdata: 🦋\r\ndata: \xFF\r\n\r\n: ping\ndata: é\r\r";
  for (std::size_t cut = 0; cut <= stream.size(); ++cut) {
    EventStreamParser parser;
    Events events = parser.push(stream.substr(0, cut));
    append(events, parser.push(stream.substr(cut)));
    EXPECT_THAT(events, ElementsAre(StreamEvent{"a", "🦋\n\uFFFD", "7", 7}, StreamEvent{"message", "é", "7"})) << cut;
  }
}

TEST(EventStream, RemembersOnlyTheIdThatItHandedOn) {
  EventStreamParser parser;
  EXPECT_THAT(data_of(parser.push("id: 9\ndata: a\n\nid: 10\ndata: b\n")), ElementsAre("a"));
  EXPECT_EQ(parser.last_id(), "9");
  parser.reconnect();
  EXPECT_THAT(parser.push("\nid: 8\ndata: old\n\nid: 9\ndata: a\n\n"), IsEmpty());
  EXPECT_THAT(parser.push("data: no id of its own\n\nid: 10\ndata: b\n\n"),
              ElementsAre(StreamEvent{.data = "no id of its own", .id = "9"},
                          StreamEvent{.data = "b", .id = "10", .number = 10}));
}

TEST(EventStream, DropsNothingBeforeAReconnect) {
  EXPECT_THAT(data_of(EventStreamParser().push("id: 2\ndata: a\n\nid: 1\ndata: b\n\n")), ElementsAre("a", "b"));
}

TEST(EventStream, ASequenceNumberServesAsAnId) {
  const auto number = [](const std::string& json) {
    return EventStreamParser().push("data: " + json + "\n\n")[0].number;
  };
  EXPECT_EQ(number(R"({"a":"\"{", "b":[{"sequence_number":1}], "sequence_number" : 12})"), 12U);
  EXPECT_EQ(number(R"({"a":"sequence_number","sequence_number":0,"b":1})"), 0U);
  EXPECT_EQ(number(R"({"text":"\"sequence_number\":3"})"), std::nullopt);
  EXPECT_EQ(number(R"({"sequence_number":1.5})"), std::nullopt);

  EventStreamParser parser;
  const std::string first = "data: {\"sequence_number\":0}\n\n";
  EXPECT_EQ(parser.push(first).size(), 1U);
  parser.reconnect();
  EXPECT_THAT(data_of(parser.push(first + "data: {\"sequence_number\":1}\n\n")),
              ElementsAre(R"({"sequence_number":1})"));
}

TEST(EventStream, ResumesOnlyIfEveryEventHadANumber) {
  for (const auto& [stream, resumable] : {std::pair{"", false},
                                          {"data: a\n\n", false},
                                          {"id: x\ndata: a\n\n", false},
                                          {"id: 1\ndata: a\n\ndata: b\n\n", false},
                                          {"id: 1\ndata: a\n\n: ping\n\n", true}}) {
    EventStreamParser parser;
    parser.push(stream);
    EXPECT_EQ(parser.can_resume(), resumable) << stream;
  }
}

TEST(EventStream, TakesARetryOfDigitsOnly) {
  EventStreamParser parser;
  parser.push("retry: 250\nretry: 1s\nretry: -1\nretry\n");
  EXPECT_EQ(parser.retry(), 250ms);
}

TEST(EventStream, RefusesAnEventOverTheLimit) {
  EventStreamParser parser(10);
  EXPECT_THAT(data_of(parser.push(":comments\n:add no\n:bytes\ndata:12345\n\n")), ElementsAre("12345"));
  EXPECT_THROW(EventStreamParser(10).push("data:123456"), Error);
  EXPECT_THROW(EventStreamParser(10).push("data:123\ndata:12\n"), Error);
}

// Were the line scanned again for each chunk, this would take hours.
TEST(EventStream, ReadsALongLineByteByByte) {
  EventStreamParser parser;
  parser.push("data:");
  for (std::size_t i = 0; i < kMiB; ++i) parser.push("x");
  EXPECT_EQ(parser.push("\n\n").at(0).data.size(), kMiB);
}

TEST(EventStream, AgreesWithReadingTheWholeAtOnce) {
  constexpr std::array kPieces = {"data"sv, "data:"sv, "data: "sv, "id:"sv,  "id: 4"sv,    "event:"sv,      "\n"sv,
                                  "\n"sv,   "\n\n"sv,  "\r"sv,     "\r\n"sv, ":"sv,        " "sv,           "7"sv,
                                  "é"sv,    "\0"sv,    "\xFF"sv,   "🦋"sv,   "\xF0\x9F"sv, "\xEF\xBB\xBF"sv};
  for (std::uint64_t seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    std::string stream;
    for (int i = 0; i < 60; ++i) stream += kPieces[random.below(kPieces.size())];
    EventStreamParser parser;
    Events events;
    for (std::size_t at = 0, size = 0; at < stream.size(); at += size) {
      size = random.below(8);
      append(events, parser.push(std::string_view(stream).substr(at, size)));
    }
    ASSERT_EQ(events, read_whole(stream)) << seed;
  }
}

TEST(EventStream, HandsOnEachEventOnceHoweverConnectionsBreakAndReplay) {
  constexpr std::size_t kEvents = 12;
  const auto stream_from = [](std::size_t first) {
    std::string text;
    for (std::size_t i = first; i < kEvents; ++i) text += fmt::format("id: {0}\r\ndata: é{0}\r\n\r\n", i);
    return text;
  };
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    Random random(seed);
    EventStreamParser parser;
    Events events;
    while (events.size() < kEvents) {
      const std::string replay = stream_from(random.below(events.size() + 1));
      append(events, parser.push(replay.substr(0, random.below(replay.size() + 1))));
      parser.reconnect();
    }
    ASSERT_EQ(events, read_whole(stream_from(0))) << seed;
  }
}

}  // namespace
}  // namespace ommat
