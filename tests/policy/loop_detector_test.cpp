#include "policy/loop_detector.h"

#include <gtest/gtest.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/random.h"

namespace ommat {
namespace {

using Spellings = std::vector<std::string>;

Spellings times(std::size_t count, const Spellings& run) {
  Spellings all;
  for (std::size_t i = 0; i < count; ++i) all.insert(all.end(), run.begin(), run.end());
  return all;
}

Spellings distinct_words(std::size_t count) {
  Spellings words;
  for (std::size_t i = 0; i < count; ++i) words.push_back(" w" + std::to_string(i));
  return words;
}

// How many tokens it takes to be stopped. Those in angle brackets are special.
std::optional<std::size_t> stopped_after(const Spellings& answer) {
  LoopDetector detector;
  std::map<std::string, TokenId> ids;
  for (std::size_t i = 0; i < answer.size(); ++i) {
    const TokenId id = ids.emplace(answer[i], static_cast<TokenId>(ids.size())).first->second;
    if (detector.add(id, answer[i], answer[i].starts_with('<'))) return i + 1;
  }
  return std::nullopt;
}

TEST(LoopDetector, StopsAShortRunAfter512RepeatedTokens) {
  EXPECT_EQ(stopped_after(times(600, {"a"})), 1 + 512);
  EXPECT_EQ(stopped_after(times(600, {"It", " is", " red", ".\n"})), 4 + 512);
  EXPECT_EQ(stopped_after(times(600, {"<text>", "Sum", "</text>", "\n"})), 4 + 512);
  EXPECT_EQ(stopped_after(times(600, {"<ecel>"})), 1 + 512);
}

TEST(LoopDetector, StopsALongRunAtItsEighthTime) {
  EXPECT_EQ(stopped_after(times(9, distinct_words(100))), 800);
  EXPECT_EQ(stopped_after(times(8, distinct_words(512))), 4096);
  EXPECT_EQ(stopped_after(times(9, distinct_words(513))), std::nullopt);
}

TEST(LoopDetector, CountsFromTheLastChange) {
  Spellings answer = times(1300, {"a"});
  answer[500] = "b";
  EXPECT_EQ(stopped_after(answer), 501 + 1 + 512);
}

TEST(LoopDetector, LetsATableHave200EqualRows) {
  for (const char* end : {"<nl>", " |\n", "\n"}) {
    Spellings row = times(6, {"<fcel>", "0"});
    row.emplace_back(end);
    EXPECT_EQ(stopped_after(times(200, row)), std::nullopt) << end;
    EXPECT_EQ(stopped_after(times(300, row)), 201 * row.size()) << end;
  }
}

TEST(LoopDetector, NeverStopsATableWhoseRowsDiffer) {
  Random random(1);
  Spellings answer;
  for (int row = 0; row < 1000; ++row) {
    answer.insert(answer.end(), {"<fcel>", std::to_string(random.below(2)), "<ecel>", "<ecel>", "<nl>"});
  }
  EXPECT_EQ(stopped_after(answer), std::nullopt);
}

}  // namespace
}  // namespace ommat
