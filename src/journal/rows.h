#pragma once

#include <cstdint>
#include <string>

#include "base/events.h"
#include "base/json_fwd.h"
#include "journal/database.h"
#include "journal/item.h"

// How items are stored in a journal's tables.
namespace ommat::journal_rows {

// Of `items.state`, which repeats what `results` says so that a resumed job need not join the two.
inline constexpr std::int64_t kPending = 0;
inline constexpr std::int64_t kAnswered = 1;
inline constexpr std::int64_t kFailed = 2;

inline constexpr const char* kKindNote = "journal.kind";
// The note with the digest of the items as they were last listed.
inline constexpr const char* kListingNote = "journal.listing";

// Makes the tables of a new journal, or brings those of an old one up to date.
void prepare(Database& database, const std::string& name);

// In the order that read_item() takes them.
inline constexpr const char* kItemColumns =
    "position, id, stamp, location, fields, source_index, episode_index, frame_index, timestamp, camera";
inline constexpr int kItemColumnCount = 10;

JobItem read_item(const Statement& row);

// Adds items as pending, or as their stored results have them.
class ItemInserter {
 public:
  explicit ItemInserter(Database& database);

  // A repeated id gets a suffix: "a#2", "a#3".
  void add(JobItem& item, std::int64_t unit);

 private:
  Statement insert_;
  Statement count_copy_;
};

Notices read_notices(const Statement& row, int column);

// Stores each result under the content version that it is about. The item's state is left to the caller.
class ResultInserter {
 public:
  explicit ResultInserter(Database& database);

  void add(const JobItem& item, const ItemResult& result);

 private:
  Statement insert_;
  Statement forget_listing_;
};

// As the JSON results of `label` and `eval` hold them.
void store_choice_scores(const std::optional<ChoiceScores>& scores, Json& result);
std::optional<ChoiceScores> stored_choice_scores(const Json& result);

}  // namespace ommat::journal_rows
