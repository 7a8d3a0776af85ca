#include "journal/rows.h"

#include <fmt/ranges.h>

#include <array>
#include <ranges>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "base/unicode.h"
#include "base/utf8.h"

namespace ommat::journal_rows {
namespace {

constexpr std::int64_t kApplicationId = 0x6F6D6A6C;  // "omjl"

constexpr const char* kToVersion1 = R"(
  CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
  CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
  CREATE TABLE items (
    position INTEGER PRIMARY KEY, state INTEGER NOT NULL, unit INTEGER NOT NULL, copies INTEGER NOT NULL DEFAULT 1,
    id TEXT NOT NULL UNIQUE, stamp TEXT NOT NULL, location TEXT NOT NULL, fields TEXT NOT NULL,
    source_index INTEGER, episode_index INTEGER, frame_index INTEGER, timestamp REAL, camera TEXT);
  CREATE TABLE results (item TEXT PRIMARY KEY, item_stamp TEXT NOT NULL, error TEXT, result TEXT NOT NULL);
)";

constexpr const char* kToVersion2 = R"(
  ALTER TABLE results ADD COLUMN notices TEXT;
  CREATE TABLE checks (
    action INTEGER NOT NULL, item TEXT NOT NULL, prompt INTEGER NOT NULL, item_stamp TEXT NOT NULL,
    digest TEXT NOT NULL, kind TEXT NOT NULL, answer TEXT, PRIMARY KEY (item, prompt, action)) WITHOUT ROWID;
  CREATE INDEX checks_by_action ON checks (action);
  CREATE TABLE revisions (
    item TEXT NOT NULL, prompt INTEGER NOT NULL, item_stamp TEXT NOT NULL, probabilities BLOB NOT NULL,
    PRIMARY KEY (item, prompt)) WITHOUT ROWID;
)";

// A new journal goes through them all, so it cannot differ from an old one that was brought up to date.
constexpr std::array kMigrations = {kToVersion1, kToVersion2};
constexpr std::int64_t kVersion = std::ssize(kMigrations);

// Names and values in turn, each after its length and a colon.
std::string packed(const ItemFields& fields) {
  std::string text;
  for (const auto& [name, value] : fields) text += fmt::format("{}:{}{}:{}", name.size(), name, value.size(), value);
  return text;
}

ItemFields unpacked(std::string_view text) {
  const auto take = [&text] {
    const std::size_t colon = text.find(':');
    const std::optional<std::uint64_t> size = ascii::to_number(text.substr(0, colon));
    if (colon == text.npos || !size || *size >= text.size() - colon) {
      throw bad_input("the journal is damaged; restore it from a copy, or remove it to start again");
    }
    std::string piece(text.substr(colon + 1, *size));
    text.remove_prefix(colon + 1 + *size);
    return piece;
  };
  ItemFields fields;
  while (!text.empty()) {
    std::string name = take();
    fields.emplace(std::move(name), take());
  }
  return fields;
}

}  // namespace

void prepare(Database& database, const std::string& name) {
  const bool is_new = database.integer_of("SELECT count(*) FROM sqlite_schema") == 0;
  if (!is_new && database.integer_of("PRAGMA application_id") != kApplicationId) {
    throw bad_input("{}: is another program's database; name another folder", name);
  }
  const std::int64_t version = is_new ? 0 : database.integer_of("PRAGMA user_version");
  if (version > kVersion || version < 0) {
    throw bad_input("{}: is a journal of version {}, and this ommat reads up to {}; use a newer ommat", name, version,
                    kVersion);
  }
  // A commit survives a crash at once, and survives a power cut after the write-ahead log's next checkpoint.
  database.execute(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8388608;"
      "PRAGMA cache_size = -8192");
  if (version == kVersion) return;
  database.transact([&] {
    for (const char* migration : kMigrations | std::views::drop(version)) database.execute(migration);
    database.execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, kVersion));
  });
}

JobItem read_item(const Statement& row) {
  return {.id = row.text(1),
          .content_version = row.text(2),
          .location = row.text(3),
          .fields = unpacked(row.text(4)),
          .index = row.optional_integer(5),
          .episode_index = row.optional_integer(6),
          .frame_index = row.optional_integer(7),
          .timestamp = row.optional_real(8),
          .camera = row.optional_text(9),
          .position = row.integer(0)};
}

ItemInserter::ItemInserter(Database& database)
    : insert_(database, fmt::format(R"(
          INSERT INTO items ({}, unit, state) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11,
            coalesce((SELECT iif(error IS NULL, {}, {}) FROM results WHERE item = ?2 AND item_stamp = ?3), {}))
          ON CONFLICT (id) DO UPDATE SET copies = copies + 1)",
                                    kItemColumns, kAnswered, kFailed, kPending)),
      count_copy_(database, "SELECT copies FROM items WHERE id = ?") {}

void ItemInserter::add(JobItem& item, std::int64_t unit) {
  const std::string fields = packed(item.fields);
  while (true) {
    insert_
        .with(item.position, item.id, item.content_version, item.location, fields, item.index, item.episode_index,
              item.frame_index, item.timestamp, item.camera, unit)
        .run();
    count_copy_.with(item.id).next();
    const std::int64_t copies = count_copy_.integer(0);
    count_copy_.run();
    if (copies == 1) return;
    item.id += fmt::format("#{}", copies);
  }
}

Notices read_notices(const Statement& row, int column) {
  Notices notices;
  for (const auto line : row.text(column) | std::views::split('\n')) notices.emplace(line.begin(), line.end());
  return notices;
}

ResultInserter::ResultInserter(Database& database)
    : insert_(database, "REPLACE INTO results (item, item_stamp, error, result, notices) VALUES (?, ?, ?, ?, ?)"),
      forget_listing_(database, "DELETE FROM notes WHERE name = ?") {}

void ResultInserter::add(const JobItem& item, const ItemResult& result) {
  const std::optional<std::string> error = result.error ? std::optional(repair_utf8(*result.error)) : std::nullopt;
  const std::optional<std::string> notices =
      result.notices.empty() ? std::nullopt : std::optional(fmt::to_string(fmt::join(result.notices, "\n")));
  const auto insert = [&](const auto& text) {
    insert_.with(item.id, result.content_version.value_or(item.content_version), error, text, notices).run();
  };
  is_utf8(result.text) ? insert(result.text) : insert(as_bytes(result.text));
  // The listing is out of date, and must not be trusted even if the old file comes back.
  if (result.content_version) forget_listing_.with(kListingNote).run();
}

void store_choice_scores(const std::optional<ChoiceScores>& scores, Json& result) {
  if (scores) result.update({{"probabilities", scores->probabilities}, {"mass", scores->mass}});
}

std::optional<ChoiceScores> stored_choice_scores(const Json& result) {
  if (!result.contains("mass")) return std::nullopt;
  return ChoiceScores{result.at("probabilities").get<std::vector<double>>(), result.at("mass").get<double>()};
}

}  // namespace ommat::journal_rows
