#include "policy/drafter.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

namespace ommat {
namespace {

constexpr TokenId kPassageEnd = -1;
constexpr std::size_t kLongestMatch = 16;  // a longer one is no surer
constexpr std::size_t kLeastCopy = 4;      // a shorter match moves no bookmark
constexpr double kRememberedGuesses = 32;

// All numbers are one word, so that markup and the rows of a table match whatever numbers they hold.
constexpr std::string_view kNumberWord = "0";

// The hit rates to start from, which are a little under those on pages of documents. By origin (a passage, or the
// answer); by the match's length (1, 2 to 3, 4 to 7, or more); and by whether the longest matches agree on what
// follows.
constexpr double kFirstRates[2][4][2] = {{{0.1, 0.3}, {0.3, 0.55}, {0.6, 0.85}, {0.8, 0.95}},
                                         {{0.1, 0.3}, {0.15, 0.5}, {0.25, 0.8}, {0.35, 0.9}}};
constexpr std::size_t kMatchKinds = sizeof kFirstRates / sizeof(double);

// After those come the same kinds for a guess that is a number, and then these. The last forced token may prove to be
// the start of a longer one.
constexpr std::size_t kForcedKind = 2 * kMatchKinds;
constexpr std::size_t kLastForcedKind = kForcedKind + 1;

}  // namespace

Drafter::Drafter(Spelling spelling) : spelling_(std::move(spelling)) {
  for (const bool is_number : {false, true}) {
    for (std::size_t kind = 0; kind < kMatchKinds; ++kind) {
      const bool in_answer = kind >= kMatchKinds / 2;
      rates_.push_back({kFirstRates[in_answer][kind / 2 % 4][kind % 2] * (is_number && in_answer ? 0.5 : 1)});
    }
  }
  rates_.push_back({0.95});
  rates_.push_back({0.8});
}

void Drafter::HitRate::count(bool hit) {
  weight = std::min(weight + 1, kRememberedGuesses);
  rate += ((hit ? 1 : 0) - rate) / weight;
}

// A word may lose the space before it, as at the start of a paragraph or a cell.
std::string_view Drafter::word_of(TokenId token) const {
  std::string_view word = spelling_(token);
  if (word.starts_with(' ')) word.remove_prefix(1);
  return !word.empty() && word.find_first_not_of("0123456789") == word.npos ? kNumberWord : word;
}

void Drafter::append(TokenId token) {
  places_[word_of(token)].push_back(static_cast<std::uint32_t>(text_.size()));
  text_.push_back(token);
}

void Drafter::add_passage(std::span<const TokenId> tokens) {
  for (const TokenId token : tokens) append(token);
  text_.push_back(kPassageEnd);
  answer_start_ = text_.size();
}

void Drafter::see(TokenId token) {
  for (const Prediction& prediction : predict(reading_)) rates_[prediction.kind].count(prediction.token == token);
  if (!forced_.empty()) {
    const Prediction expected = forced_.back();
    rates_[expected.kind].count(expected.token == token);
    expected.token == token ? forced_.pop_back() : forced_.clear();
  }
  reading_ = after(reading_, token);
  append(token);
}

Draft Drafter::guess(std::span<const TokenId> forced, std::size_t most) {
  forced_.clear();
  for (const TokenId token : std::views::reverse(forced))
    forced_.push_back({token, forced_.empty() ? kLastForcedKind : kForcedKind});

  Draft draft;
  Reading reading = reading_;
  auto next_forced = forced_.rbegin();
  for (double chance = 1; draft.size() < most;) {
    std::vector<Prediction> predictions = predict(reading);
    if (next_forced != forced_.rend()) predictions.push_back(*next_forced);
    if (predictions.empty()) break;
    const Prediction best = std::ranges::max(predictions, {}, [&](const Prediction& p) { return rates_[p.kind].rate; });
    chance *= rates_[best.kind].rate;
    if (chance < kRowCost) break;
    draft.push_back({best.token, chance});
    next_forced = next_forced != forced_.rend() && next_forced->token == best.token ? next_forced + 1 : forced_.rend();
    reading = after(reading, best.token);
  }
  return draft;
}

Drafter::Reading Drafter::after(const Reading& reading, TokenId token) const {
  Reading next{.bookmark = reading.bookmark};
  const auto places = places_.find(word_of(token));
  if (places == places_.end()) return next;
  auto before = reading.matches.begin();
  for (const std::size_t place : places->second) {
    while (before != reading.matches.end() && before->next < place) ++before;
    const bool goes_on = before != reading.matches.end() && before->next == place;
    next.matches.push_back({place + 1, goes_on ? std::min(before->length + 1, kLongestMatch) : 1});
  }
  if (const Match* best = best_match(next, /*in_answer=*/false); best != nullptr && best->length >= kLeastCopy)
    next.bookmark = best->next;
  return next;
}

// Of equally long ones, a passage's first from the bookmark on, and the answer's latest.
const Drafter::Match* Drafter::best_match(const Reading& reading, bool in_answer) const {
  const Match* best = nullptr;
  for (const Match& match : reading.matches) {
    if (!leads_on(match, in_answer)) continue;
    const bool wins_ties = best == nullptr || in_answer || best->next < reading.bookmark;
    if (best == nullptr || match.length > best->length || (match.length == best->length && wins_ties)) best = &match;
  }
  return best;
}

bool Drafter::leads_on(const Match& match, bool in_answer) const {
  return (match.next >= answer_start_) == in_answer && match.next < text_.size() && text_[match.next] != kPassageEnd;
}

std::vector<Drafter::Prediction> Drafter::predict(const Reading& reading) const {
  std::vector<Prediction> predictions;
  for (const bool in_answer : {false, true}) {
    const Match* best = best_match(reading, in_answer);
    if (best == nullptr) continue;
    const TokenId token = text_[best->next];
    std::size_t as_long = 0;
    std::size_t agreeing = 0;
    for (const Match& match : reading.matches) {
      if (match.length != best->length || !leads_on(match, in_answer)) continue;
      ++as_long;
      agreeing += text_[match.next] == token ? 1 : 0;
    }
    const std::size_t length_class = std::min<std::size_t>(std::bit_width(best->length) - 1, 3);
    const std::size_t kind =
        (in_answer ? kMatchKinds / 2 : 0) + 2 * length_class + (4 * agreeing >= 3 * as_long ? 1 : 0);
    predictions.push_back({token, word_of(token) == kNumberWord ? kMatchKinds + kind : kind});
  }
  return predictions;
}

}  // namespace ommat
