#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "review/review.h"
#include "review_page/background_work.h"

// The items of a view, as the page takes them.
namespace ommat {

inline constexpr std::size_t kItemsPerBatch = 24;  // of those worth a look, and of the audit
inline constexpr std::size_t kItemsPerPage = 60;
inline constexpr std::size_t kMaxNearestItems = 1'000;

struct ItemFilter {
  using Status = bool (*)(const SheetRow&);

  // Throws for an unknown name. An empty one gives null, which lets every row pass.
  [[nodiscard]] static Status status_named(std::string_view name);

  [[nodiscard]] bool passes(const SheetRow& row) const {
    return (!answer || row.answer() == *answer) && (status == nullptr || status(row));
  }

  std::optional<AnswerNumber> answer;
  Status status = nullptr;
};

Json item_json(const JobAnswers& items, const Sheet& sheet, std::int64_t position);

// `items` has a page of those that pass, from the place `from` of the order on, and `total` counts all that do. `more`
// is the next page's place, which stays right while checks change what passes. Without an order, it is the source's.
Json page_of_items(const JobAnswers& items, const Sheet& sheet, const ItemOrder* order, const ItemFilter& filter,
                   std::size_t from);

// The items whose id or free-text answer holds the phrase, and then those whose pictures are nearest to it.
ItemOrder order_by_phrase(Review& review, std::size_t prompt, const std::string& phrase, const std::stop_token& stop);

// The most frequent of free-text answers, or all the choices, with their counts.
Json answers_json(const Sheet& sheet);

// A page of the tracks from number `from` on, each with its runs of one answer.
Json timeline_json(const JobAnswers& items, const Sheet& sheet, std::size_t from);

}  // namespace ommat
