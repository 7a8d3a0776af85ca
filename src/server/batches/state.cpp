#include "server/batches/state.h"

#include <cerrno>
#include <cstdlib>

#include "base/error.h"
#include "base/file_lock.h"
#include "base/json.h"
#include "base/option.h"
#include "journal/database.h"
#include "server/log.h"

namespace ommat::batches {
namespace {

constexpr std::int64_t kStateApplicationId = 0x6F6D7374;  // "omst"
constexpr std::int64_t kStateVersion = 1;

// An erased record keeps its place, since clients page with the id of one that they have just deleted.
constexpr const char* kStateTables = R"(
  CREATE TABLE records (
    place INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL, kind TEXT NOT NULL, purpose TEXT NOT NULL,
    bytes INTEGER NOT NULL, expires_at INTEGER, is_unfinished INTEGER NOT NULL, object TEXT NOT NULL);
  CREATE INDEX by_owner ON records (owner, kind);
  CREATE INDEX by_expiry ON records (expires_at) WHERE expires_at IS NOT NULL;
  CREATE INDEX unfinished ON records (place) WHERE is_unfinished;
)";

void prepare_state_tables(Database& database, const std::string& name) {
  const bool is_new = database.integer_of("SELECT count(*) FROM sqlite_schema") == 0;
  if (!is_new && (database.integer_of("PRAGMA application_id") != kStateApplicationId ||
                  database.integer_of("PRAGMA user_version") > kStateVersion)) {
    throw bad_input("{}: is a newer ommat's or another program's; use that, or give another {}", name, option::kState);
  }
  database.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
  if (!is_new) return;
  database.execute(fmt::format("BEGIN; {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT", kStateTables,
                               kStateApplicationId, kStateVersion));
}

std::vector<Record> records_of(Statement& rows) {
  std::vector<Record> records;
  while (rows.next()) records.push_back({rows.text(0), from_text(rows.text(1))});
  return records;
}

}  // namespace

bool is_finished(const Json& batch) {
  const Json& status = batch.at("status");
  return status == "completed" || status == "failed" || status == "cancelled";
}

State::State(const std::optional<std::filesystem::path>& folder)
    : folder_(folder.value_or("")), is_temporary_(!folder) {
  if (folder) open();
}

State::~State() {
  database_.reset();
  std::error_code ignored;
  if (is_temporary_ && !folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

void State::open() {
  const std::filesystem::path file = folder_ / "state.sqlite";
  lock_ = std::make_unique<FileLock>(file);
  if (!lock_->try_take()) {
    throw bad_input("{} {}: another server is using it; stop that one, or give another folder", option::kState,
                    folder_.string());
  }
  auto database = std::make_unique<Database>(file);
  prepare_state_tables(*database, file.string());
  std::filesystem::create_directories(folder_ / "objects");
  database_ = std::move(database);
  remove_orphans();
}

// A crash can leave half an upload, or the journal of a batch that has ended.
void State::remove_orphans() {
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder_ / "objects")) {
    const std::string name = file.filename();
    const bool is_ours = name.starts_with("file-") || name.starts_with(".file-") || name.starts_with("batch_");
    const std::optional<Record> record = find(name.ends_with("-wal") ? name.substr(0, name.size() - 4) : name);
    const bool is_needed = record && (record->object.at("object") == "file" || !is_finished(record->object));
    if (is_ours && !is_needed) std::filesystem::remove(file);
  }
}

Database& State::database() {
  if (database_) return *database_;
  if (folder_.empty()) {
    std::string name = std::filesystem::temp_directory_path() / "ommat-state-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw write_error(name, errno);
    folder_ = name;
    log_line(
        fmt::format("files and batches will end with this server; start it with {} DIR to keep them", option::kState));
  }
  open();
  return *database_;
}

bool State::is_open() const {
  const std::scoped_lock lock(mutex_);
  return database_ != nullptr;
}

std::filesystem::path State::path_of(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  database();
  return folder_ / "objects" / id;
}

void State::transact(const std::function<void()>& change) {
  const std::scoped_lock lock(mutex_);
  database().transact(change);
}

void State::put(const Record& record) {
  const Json& object = record.object;
  const std::string kind = object.at("object");
  const bool is_file = kind == "file";
  const Json& expiry = object.at("expires_at");
  const std::scoped_lock lock(mutex_);
  Statement(database(),
            "INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET is_unfinished = excluded.is_unfinished, object = excluded.object")
      .with(record.id(), record.owner, kind, object.value("purpose", ""), object.value("bytes", std::int64_t{0}),
            expiry.is_null() ? std::nullopt : std::optional(expiry.get<std::int64_t>()),
            std::int64_t{!is_file && !is_finished(object) ? 1 : 0}, to_text(object))
      .run();
}

void State::erase(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  Statement(database(), "UPDATE records SET kind = '', expires_at = NULL, object = '' WHERE id = ?").with(id).run();
}

std::optional<Record> State::find(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  Statement rows(database(), "SELECT owner, object FROM records WHERE id = ? AND kind != ''");
  std::vector<Record> records = records_of(rows.with(id));
  return records.empty() ? std::nullopt : std::optional(std::move(records.front()));
}

std::vector<Record> State::list(const std::string& owner, const Page& page) {
  const std::scoped_lock lock(mutex_);
  Statement rows(database(),
                 fmt::format("SELECT owner, object FROM records WHERE owner = ?1 AND kind = ?2 AND ?3 IN ('', purpose) "
                             "AND (?4 = '' OR place {} (SELECT place FROM records WHERE id = ?4 AND owner = ?1)) "
                             "ORDER BY place {} LIMIT ?5",
                             page.is_newest_first ? "<" : ">", page.is_newest_first ? "DESC" : "ASC"));
  return records_of(rows.with(owner, page.kind, page.purpose, page.after, static_cast<std::int64_t>(page.most)));
}

std::vector<Record> State::unfinished_batches() {
  const std::scoped_lock lock(mutex_);
  Statement rows(database(), "SELECT owner, object FROM records WHERE is_unfinished ORDER BY place");
  return records_of(rows);
}

std::vector<std::string> State::expired_files(std::int64_t now) {
  const std::scoped_lock lock(mutex_);
  Statement row(database(), "SELECT id FROM records WHERE expires_at <= ?");
  std::vector<std::string> ids;
  for (row.with(now); row.next();) ids.push_back(row.text(0));
  return ids;
}

State::StorageUse State::storage_use(const std::string& owner) {
  const std::scoped_lock lock(mutex_);
  Statement row(database(), "SELECT count(*), sum(bytes) FROM records WHERE owner = ? AND kind = 'file'");
  row.with(owner).next();
  return {row.integer(0), static_cast<std::uint64_t>(row.integer(1))};
}

}  // namespace ommat::batches
