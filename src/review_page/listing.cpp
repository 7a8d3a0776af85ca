#include "review_page/listing.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "base/unicode.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxListedAnswers = 30;
constexpr std::size_t kTracksPerPage = 20;
constexpr std::size_t kMaxRunsPerTrack = 500;

Json answer_or_null(const Sheet& sheet, AnswerNumber answer) {
  return answer == kNoAnswer ? Json() : Json(sheet.text_of(answer));
}

std::size_t count_runs(const FrameTrack& track, const Sheet& sheet) {
  std::size_t runs = 1;
  for (std::size_t i = 1; i < track.positions.size(); ++i) {
    runs += sheet[track.positions[i]].answer() != sheet[track.positions[i - 1]].answer() ? 1 : 0;
  }
  return runs;
}

// If there are more runs than a screen can show, only every `step`th frame is looked at.
Json track_json(const FrameTrack& track, const JobAnswers& items, const Sheet& sheet) {
  const std::size_t frames = track.positions.size();
  const std::size_t step = count_runs(track, sheet) > kMaxRunsPerTrack ? frames / kMaxRunsPerTrack + 1 : 1;
  const auto time_of = [&](std::size_t place) { return items.item(track.positions[place]).timestamp.value_or(0); };
  Json runs = Json::array();
  for (std::size_t first = 0, end = 0; first < frames; first = end) {
    const AnswerNumber answer = sheet[track.positions[first]].answer();
    while (end < frames && sheet[track.positions[end]].answer() == answer) end += step;
    end = std::min(end, frames);
    runs.push_back({{"answer", answer_or_null(sheet, answer)},
                    {"from", first},
                    {"frames", end - first},
                    {"start", time_of(first)},
                    {"end", time_of(std::min(end, frames - 1))}});
  }
  return {{"name", track.name}, {"runs", runs}};
}

}  // namespace

ItemFilter::Status ItemFilter::status_named(std::string_view name) {
  if (name.empty()) return nullptr;
  if (name == "unchecked") return [](const SheetRow& row) { return !row.is_checked(); };
  if (name == "checked") return [](const SheetRow& row) { return row.is_checked(); };
  if (name == "corrected") return [](const SheetRow& row) { return row.is_corrected(); };
  if (name == "relearned") return [](const SheetRow& row) { return row.is_relearned(); };
  if (name == "failed") return [](const SheetRow& row) { return row.answer() == kNoAnswer; };
  throw bad_input("the status '{}' is unknown; choose another", ascii::printable(name));
}

Json item_json(const JobAnswers& items, const Sheet& sheet, std::int64_t position) {
  const SheetRow& row = sheet[position];
  Json item = {{"position", position},
               {"id", items.item(position).id},
               {"answer", answer_or_null(sheet, row.answer())},
               {"by", name_of(row.answered_by())},
               {"own", answer_or_null(sheet, row.own.answer)},
               {"given", answer_or_null(sheet, row.given)},
               {"imported", row.is_checked() && row.kind == CheckKind::import}};
  if (const std::optional<double> time = items.item(position).timestamp) item["time"] = *time;
  if (const Guess& guess = row.guess(); !row.is_checked() && guess.second != kNoAnswer) {
    item.update({{"probability", guess.probability},
                 {"second", sheet.text_of(guess.second)},
                 {"second_probability", guess.second_probability}});
  }
  return item;
}

Json page_of_items(const JobAnswers& items, const Sheet& sheet, const ItemOrder* order, const ItemFilter& filter,
                   std::size_t from) {
  const std::size_t places = order != nullptr ? order->positions.size() : static_cast<std::size_t>(items.size());
  Json shown = Json::array();
  Json more;
  std::size_t total = 0;
  for (std::size_t place = 0; place < places; ++place) {
    const std::int64_t position = order != nullptr ? order->positions[place] : static_cast<std::int64_t>(place);
    if (!items.item(position).is_finished || !filter.passes(sheet[position])) continue;
    ++total;
    if (place < from) continue;
    if (shown.size() < kItemsPerPage) {
      shown.push_back(item_json(items, sheet, position));
      if (order != nullptr && !order->groups.empty()) shown.back()["group"] = order->groups[place];
    } else if (more.is_null()) {
      more = place;
    }
  }
  return {{"items", shown}, {"total", total}, {"more", more}};
}

ItemOrder order_by_phrase(Review& review, std::size_t prompt, const std::string& phrase, const std::stop_token& stop) {
  const JobAnswers& items = review.items();
  const std::string wanted = fold_text(phrase);
  const auto holds_phrase = [&wanted](const std::string& text) {
    const bool is_ascii = std::ranges::all_of(text, [](char c) { return static_cast<unsigned char>(c) < 0x80; });
    return (is_ascii ? ascii::lower(text) : fold_text(text)).find(wanted) != std::string::npos;
  };
  ItemOrder order;
  review.with_sheet(prompt, [&](const Sheet& sheet) {
    for (std::int64_t position = 0; position < items.size(); ++position) {
      const AnswerNumber answer = sheet.choices() == 0 ? sheet[position].answer() : kNoAnswer;
      if (holds_phrase(items.item(position).id) || (answer != kNoAnswer && holds_phrase(sheet.text_of(answer)))) {
        order.positions.push_back(position);
      }
    }
  });
  if (!review.embeddings().exist()) return order;
  const std::vector<std::int64_t> by_text = order.positions;
  for (const std::string& id : review.embeddings().nearest(phrase, kMaxNearestItems, stop)) {
    const std::optional<std::int64_t> position = items.position_of(id);
    if (position && !std::ranges::binary_search(by_text, *position)) order.positions.push_back(*position);
  }
  return order;
}

Json answers_json(const Sheet& sheet) {
  const std::vector<std::size_t> counts = sheet.counts();
  std::vector<std::size_t> listed(counts.size());
  std::iota(listed.begin(), listed.end(), std::size_t{0});
  if (sheet.choices() == 0) {
    std::erase_if(listed, [&counts](std::size_t answer) { return counts[answer] < 2; });
    std::ranges::stable_sort(listed, std::greater(), [&counts](std::size_t answer) { return counts[answer]; });
    listed.resize(std::min(listed.size(), kMaxListedAnswers));
  }
  Json answers = Json::array();
  for (const std::size_t answer : listed) {
    answers.push_back(
        {{"number", answer}, {"text", sheet.text_of(static_cast<AnswerNumber>(answer))}, {"count", counts[answer]}});
  }
  return answers;
}

Json timeline_json(const JobAnswers& items, const Sheet& sheet, std::size_t from) {
  const std::vector<FrameTrack>& all = items.tracks();
  const std::size_t end = std::min(all.size(), from + kTracksPerPage);
  Json tracks = Json::array();
  for (std::size_t number = from; number < end; ++number) {
    tracks.push_back(track_json(all[number], items, sheet));
    tracks.back()["number"] = number;
  }
  return {{"tracks", tracks}, {"total", all.size()}};
}

}  // namespace ommat
