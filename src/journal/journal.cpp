#include "journal/journal.h"

#include <algorithm>
#include <bit>
#include <random>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file_lock.h"
#include "base/hash.h"
#include "base/option.h"
#include "base/unicode.h"
#include "journal/database.h"
#include "journal/rows.h"

namespace ommat {
namespace {

// Units of files start small and grow, so that a small job spreads over many workers and a large one has few units.
// Files added at the end do not change the earlier units.
std::int64_t run_length_at(std::int64_t position) { return std::min<std::int64_t>(1 + position / 32, 1024); }

void add_to_digest(Hasher& digest, const JobItem& item) {
  const std::string all =
      fmt::format("{}:{}{}:{}{}:{}{},{},{},{},{}", item.id.size(), item.id, item.content_version.size(),
                  item.content_version, item.location.size(), item.location, item.index.value_or(-1),
                  item.episode_index.value_or(-1), item.frame_index.value_or(-1),
                  std::bit_cast<std::uint64_t>(item.timestamp.value_or(0)), item.camera.value_or(""));
  digest.add_field(all).add_number(item.fields.size());
  for (const auto& [name, value] : item.fields) digest.add_field(name).add_field(value);
}

std::string items_where(std::string_view condition) {
  return fmt::format("SELECT {} FROM items WHERE {}", journal_rows::kItemColumns, condition);
}

std::vector<JobItem> read_items(Statement& rows, std::size_t most) {
  std::vector<JobItem> items;
  while (items.size() < most && rows.next()) items.push_back(journal_rows::read_item(rows));
  return items;
}

}  // namespace

Journal::Journal(const std::filesystem::path& file, const std::string& kind)
    : file_(file), lock_(std::make_unique<FileLock>(file)) {
  if (!lock_->try_take()) {
    throw bad_input("{}: another run is using it; wait for that one to end, or give another {}", file.string(),
                    option::kOut);
  }
  database_ = std::make_unique<Database>(file);
  journal_rows::prepare(*database_, file.string());
  const std::optional<std::string> stored = note(journal_rows::kKindNote);
  if (!stored) set_note(journal_rows::kKindNote, kind);
  if (stored && stored != kind) {
    throw bad_input("{}: is the journal of '{}', not of '{}'; give another {}", file.string(), *stored, kind,
                    option::kOut);
  }
}

Journal::Journal() : database_(std::make_unique<Database>("")) { journal_rows::prepare(*database_, ""); }

Journal::Journal(ByteView image, const std::string& name)
    : file_(name), database_(std::make_unique<Database>(image, name)) {
  journal_rows::prepare(*database_, name);
}

Journal::~Journal() = default;

Bytes Journal::image() const {
  const std::scoped_lock lock(mutex_);
  return database_->image();
}

bool Journal::is_in_use(const std::filesystem::path& file) {
  return std::filesystem::exists(file) && !FileLock(file).try_take();
}

void Journal::agree(const Settings& settings, bool is_shared) {
  const std::scoped_lock lock(mutex_);
  const Settings stored = this->settings();
  const std::string changes = describe_changes(stored, settings);
  if (!changes.empty() && (is_shared || database_->integer_of("SELECT 1 FROM results WHERE error IS NULL") == 1)) {
    throw bad_input("{}: holds a job with other settings: {}. Repeat its settings to go on, or give another {}",
                    file_.parent_path().string(), changes, option::kOut);
  }
  if (std::ranges::includes(stored, settings)) return;
  if (!changes.empty()) retry_failed();
  database_->transact([&] { store(updated_settings(stored, settings)); });
}

void Journal::store(const Settings& settings) {
  database_->execute("DELETE FROM settings");
  Statement insert(*database_, "INSERT INTO settings VALUES (?, ?)");
  for (const auto& [name, value] : settings) insert.with(name, value).run();
}

Settings Journal::settings() const {
  const std::scoped_lock lock(mutex_);
  Settings settings;
  for (Statement row(*database_, "SELECT name, value FROM settings"); row.next();) settings[row.text(0)] = row.text(1);
  return settings;
}

std::uint64_t Journal::agree_on_seed(std::optional<std::uint64_t> given, bool is_shared) {
  const std::scoped_lock lock(mutex_);
  if (!given) given = ascii::to_number(settings()[option::kSeed.flag]);
  if (!given) given = std::random_device()();
  agree({{option::kSeed.flag, std::to_string(*given)}}, is_shared);
  return *given;
}

void Journal::set_note(const std::string& name, const std::string& value) {
  const std::scoped_lock lock(mutex_);
  Statement(*database_, "REPLACE INTO notes VALUES (?, ?)").with(name, value).run();
}

std::optional<std::string> Journal::note(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  Statement row(*database_, "SELECT value FROM notes WHERE name = ?");
  return row.with(name).next() ? std::optional(row.text(0)) : std::nullopt;
}

std::string Journal::digest_of(const ItemScan& scan) {
  Hasher digest;
  scan([&digest](const JobItem& item) { add_to_digest(digest, item); });
  return digest.hex();
}

void Journal::list(const ItemScan& scan, const std::optional<std::string>& digest) {
  const std::scoped_lock lock(mutex_);
  // Reading the source alone is several times as quick as writing its items again.
  if (const std::optional<std::string> stored = note(journal_rows::kListingNote)) {
    if (stored == (digest ? *digest : digest_of(scan))) return;
  }
  database_->transact([&] {
    database_->execute("DELETE FROM items");
    journal_rows::ItemInserter inserter(*database_);
    Hasher listed;
    std::int64_t position = 0;
    WorkUnit unit{.number = -1};
    std::optional<std::int64_t> episode;
    scan([&](JobItem item) {
      add_to_digest(listed, item);
      const bool is_full = !episode && position - unit.first >= run_length_at(unit.first);
      if (position == 0 || item.episode_index != episode || is_full) unit = {unit.number + 1, position};
      episode = item.episode_index;
      item.position = position++;
      item.id = repair_utf8(item.id);
      inserter.add(item, unit.number);
    });
    set_note(journal_rows::kListingNote, listed.hex());
  });
}

JobCounts Journal::counts() const {
  const std::scoped_lock lock(mutex_);
  Statement row(*database_, "SELECT count(*), sum(state = ?), sum(state = ?) FROM items");
  row.with(journal_rows::kAnswered, journal_rows::kFailed).next();
  return {.items = row.integer(0), .answered = row.integer(1), .failed = row.integer(2)};
}

void Journal::retry_failed() {
  const std::scoped_lock lock(mutex_);
  database_->transact([this] {
    Statement(*database_, "UPDATE items SET state = ? WHERE state = ?")
        .with(journal_rows::kPending, journal_rows::kFailed)
        .run();
    database_->execute("DELETE FROM results WHERE error IS NOT NULL");
  });
}

std::vector<JobItem> Journal::pending(std::int64_t first, std::size_t most) const {
  const std::scoped_lock lock(mutex_);
  Statement row(*database_, items_where("position >= ? AND state = ? ORDER BY position"));
  return read_items(row.with(first, journal_rows::kPending), most);
}

std::vector<JobItem> Journal::items(std::int64_t first, std::size_t most) const {
  const std::scoped_lock lock(mutex_);
  Statement row(*database_, items_where("position >= ? ORDER BY position"));
  return read_items(row.with(first), most);
}

std::optional<JobItem> Journal::item_at(std::int64_t position) const {
  const std::scoped_lock lock(mutex_);
  Statement row(*database_, items_where("position = ?"));
  return row.with(position).next() ? std::optional(journal_rows::read_item(row)) : std::nullopt;
}

std::optional<JobItem> Journal::first_answered() const {
  const std::scoped_lock lock(mutex_);
  Statement row(*database_, items_where("state = ? ORDER BY position"));
  return row.with(journal_rows::kAnswered).next() ? std::optional(journal_rows::read_item(row)) : std::nullopt;
}

std::optional<ItemResult> Journal::result_of(const JobItem& item) const {
  const std::scoped_lock lock(mutex_);
  Statement row(*database_, "SELECT result, error FROM results WHERE item = ? AND item_stamp = ?");
  if (!row.with(item.id, item.content_version).next()) return std::nullopt;
  return ItemResult{.text = row.text(0), .error = row.optional_text(1)};
}

std::unique_ptr<Journal> Journal::annex(const std::vector<JobItem>& items) {
  auto annex = std::make_unique<Journal>();
  annex->agree(settings());
  annex->list([&items](const ItemVisitor& visit) { std::ranges::for_each(items, std::cref(visit)); });
  annex->owner_ = this;
  return annex;
}

void Journal::record(std::span<const Entry> entries) {
  if (owner_ != nullptr) {
    const std::scoped_lock lock(owner_->mutex_);
    owner_->database_->transact([&] {
      journal_rows::ResultInserter inserter(*owner_->database_);
      for (const auto& [item, result] : entries) inserter.add(item, result);
    });
  }
  const std::scoped_lock lock(mutex_);
  database_->transact([&] {
    journal_rows::ResultInserter inserter(*database_);
    Statement mark(*database_, "UPDATE items SET state = ? WHERE position = ?");
    for (const auto& [item, result] : entries) {
      inserter.add(item, result);
      mark.with(result.error ? journal_rows::kFailed : journal_rows::kAnswered, item.position).run();
    }
  });
}

void Journal::for_each_result(const std::function<void(const JobItem&, const ItemResult&)>& visit) const {
  const std::scoped_lock lock(mutex_);
  Statement row(*database_, fmt::format("SELECT {}, error, result, notices, nullif(item_stamp, stamp) "
                                        "FROM items CROSS JOIN results ON item = id WHERE state != ? ORDER BY position",
                                        journal_rows::kItemColumns));
  constexpr int kError = journal_rows::kItemColumnCount;
  for (row.with(journal_rows::kPending); row.next();) {
    visit(journal_rows::read_item(row), {.text = row.text(kError + 1),
                                         .error = row.optional_text(kError),
                                         .notices = journal_rows::read_notices(row, kError + 2),
                                         .content_version = row.optional_text(kError + 3)});
  }
}

void Journal::for_each_notice(const std::function<void(const std::string& id, const Notices&)>& visit) const {
  const std::scoped_lock lock(mutex_);
  Statement row(*database_,
                "SELECT id, notices FROM results CROSS JOIN items ON id = item "
                "WHERE notices IS NOT NULL AND state != ? ORDER BY position");
  for (row.with(journal_rows::kPending); row.next();) visit(row.text(0), journal_rows::read_notices(row, 1));
}

std::vector<WorkUnit> Journal::units(std::int64_t first, std::int64_t end) const {
  const std::scoped_lock lock(mutex_);
  std::vector<WorkUnit> units;
  Statement row(*database_, "SELECT unit, position, state FROM items WHERE position >= ? AND position < ? ORDER BY 2");
  for (row.with(first, end); row.next();) {
    if (units.empty() || units.back().number != row.integer(0)) units.push_back({row.integer(0), row.integer(1)});
    ++units.back().items;
    units.back().pending += row.integer(2) == journal_rows::kPending ? 1 : 0;
    units.back().failed += row.integer(2) == journal_rows::kFailed ? 1 : 0;
  }
  return units;
}

void Journal::hand_out(std::span<const WorkUnit> units, Journal& part, bool with_failed) const {
  const std::scoped_lock lock(mutex_, part.mutex_);
  part.agree(settings());
  part.database_->transact([&] {
    journal_rows::ItemInserter inserter(*part.database_);
    Statement row(*database_, items_where("position >= ? AND position < ? AND state IN (?, ?)"));
    const std::int64_t also = with_failed ? journal_rows::kFailed : journal_rows::kPending;
    for (const WorkUnit& unit : units) {
      for (row.with(unit.first, unit.first + unit.items, journal_rows::kPending, also); row.next();) {
        JobItem item = journal_rows::read_item(row);
        inserter.add(item, unit.number);
      }
    }
  });
}

void Journal::absorb(const Journal& part) {
  if (owner_ != nullptr) owner_->absorb(part);
  const std::scoped_lock lock(mutex_, part.mutex_);
  Settings all = settings();
  if (const std::string changes = describe_changes(all, part.settings()); !changes.empty()) {
    throw bad_input("{}: is a part of a job with other settings: {}. Remove it", part.file_.string(), changes);
  }
  database_->transact([&] {
    all.merge(part.settings());  // a worker may know more of the model than its driver
    store(all);
    // A result that an item has now gives way only if it is an error, and only to one about the same content.
    Statement is_kept(*database_,
                      "SELECT 1 FROM items WHERE id = ?1 AND state != ?4 AND (state = ?5 OR stamp NOT IN (?2, ?3))");
    journal_rows::ResultInserter inserter(*database_);
    Statement mark(*database_, "UPDATE items SET state = ? WHERE id = ? AND stamp IN (?, ?)");
    part.for_each_result([&](const JobItem& item, const ItemResult& result) {
      const std::string& listed = item.content_version;
      const std::string read = result.content_version.value_or(listed);
      if (is_kept.with(item.id, listed, read, journal_rows::kPending, journal_rows::kAnswered).next()) {
        return is_kept.run();
      }
      inserter.add(item, result);
      mark.with(result.error ? journal_rows::kFailed : journal_rows::kAnswered, item.id, listed, read).run();
    });
  });
  database_->execute("PRAGMA wal_checkpoint");
}

}  // namespace ommat
