#include "journal/stored.h"

#include "base/error.h"
#include "base/option.h"
#include "journal/database.h"
#include "journal/rows.h"

namespace ommat {
namespace {

Error job_in_use(const std::filesystem::path& folder) {
  return bad_input("{}: another run or a review is using it; wait for that one to end", folder.string());
}

Error no_stored_job(const std::filesystem::path& folder) {
  return bad_input("{}: holds no job; give the folder that a job had as its {}", folder.string(), option::kOut);
}

std::string stored_job_kind(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / kJournalName;
  if (std::error_code unreadable; !std::filesystem::is_regular_file(file, unreadable)) throw no_stored_job(folder);
  const FileLock lock(file);
  if (!lock.try_take()) throw job_in_use(folder);
  Database database(file);
  journal_rows::prepare(database, file.string());
  Statement kind(database, "SELECT value FROM notes WHERE name = ?");
  if (!kind.with(journal_rows::kKindNote).next()) throw no_stored_job(folder);
  return kind.text(0);
}

}  // namespace

std::unique_ptr<SharedJournal> open_stored_journal(const std::filesystem::path& folder, const std::string& kind,
                                                   const std::stop_token& stop) {
  if (const std::string stored = stored_job_kind(folder); stored != kind) {
    throw bad_input("{}: holds a job of '{}'; give the {} of '{}'", folder.string(), stored, option::kOut, kind);
  }
  auto shared = std::make_unique<SharedJournal>(folder, kind, /*for_shard=*/false, stop);
  if (!shared->running().empty()) throw job_in_use(folder);
  shared->take_exclusively();
  if (shared->journal().settings().empty()) throw no_stored_job(folder);
  return shared;
}

}  // namespace ommat
