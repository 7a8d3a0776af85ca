#include "journal/database.h"

#include <sqlite3.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <utility>

#include "base/descriptor.h"
#include "base/error.h"

namespace ommat {

Database::Database(std::filesystem::path file) : file_(std::move(file)) {
  const std::string name = file_.empty() ? ":memory:" : std::filesystem::absolute(file_).string();
  constexpr int kFlags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
  try {
    check(sqlite3_open_v2(name.c_str(), &handle_, kFlags, "unix-none"));
    // With a single user the log needs no shared memory, so it works on network file systems too.
    execute("PRAGMA locking_mode = EXCLUSIVE");
  } catch (...) {
    sqlite3_close(handle_);
    throw;
  }
}

Database::Database(ByteView image, std::filesystem::path name) : Database("") {
  file_ = std::move(name);
  auto* copy = static_cast<std::uint8_t*>(sqlite3_malloc64(image.size()));
  if (copy == nullptr) check(image.empty() ? SQLITE_NOTADB : SQLITE_NOMEM);
  std::ranges::copy(image, copy);
  check(sqlite3_deserialize(handle_, "main", copy, std::ssize(image), std::ssize(image),
                            SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE));
}

Database::~Database() { sqlite3_close(handle_); }

Bytes Database::image() const {
  sqlite3_int64 size = 0;
  const std::unique_ptr<std::uint8_t, void (*)(void*)> image(sqlite3_serialize(handle_, "main", &size, 0),
                                                             sqlite3_free);
  if (!image) throw std::bad_alloc();
  return {image.get(), image.get() + size};
}

void Database::execute(const std::string& sql) { check(sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr)); }

std::int64_t Database::integer_of(const char* query) {
  Statement statement(*this, query);
  return statement.next() ? statement.integer(0) : 0;
}

void Database::transact(const std::function<void()>& change) {
  execute("BEGIN");
  try {
    change();
    execute("COMMIT");
  } catch (...) {
    sqlite3_exec(handle_, "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Database::check(int code) const {
  if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  if (code == SQLITE_FULL) throw write_error(file_, ENOSPC);
  if (code == SQLITE_NOTADB || code == SQLITE_CORRUPT) {
    throw bad_input("{}: is damaged or is no journal; restore it from a copy, or remove it to start again",
                    file_.string());
  }
  if (code == SQLITE_IOERR) {
    throw failure("{}: cannot be read or written; check that the disk has free space, and try again", file_.string());
  }
  throw failure("{}: {}", file_.string(), sqlite3_errmsg(handle_));
}

Statement::Statement(Database& database, const std::string& sql) : database_(database) {
  database_.check(sqlite3_prepare_v2(database_.handle_, sql.c_str(), -1, &handle_, nullptr));
}

Statement::~Statement() { sqlite3_finalize(handle_); }

bool Statement::next() {
  const int code = sqlite3_step(handle_);
  database_.check(code);
  return code == SQLITE_ROW;
}

void Statement::run() {
  while (next()) {
  }
}

bool Statement::has(int column) const { return sqlite3_column_type(handle_, column) != SQLITE_NULL; }
std::int64_t Statement::integer(int column) const { return sqlite3_column_int64(handle_, column); }

std::string Statement::text(int column) const {
  const auto* start = static_cast<const char*>(sqlite3_column_blob(handle_, column));
  if (start == nullptr) return "";
  return {start, static_cast<std::size_t>(sqlite3_column_bytes(handle_, column))};
}

std::optional<std::int64_t> Statement::optional_integer(int column) const {
  return has(column) ? std::optional(integer(column)) : std::nullopt;
}

std::optional<double> Statement::optional_real(int column) const {
  return has(column) ? std::optional(sqlite3_column_double(handle_, column)) : std::nullopt;
}

std::optional<std::string> Statement::optional_text(int column) const {
  return has(column) ? std::optional(text(column)) : std::nullopt;
}

void Statement::restart() {
  sqlite3_reset(handle_);
  sqlite3_clear_bindings(handle_);
}

void Statement::bind(int place, std::int64_t value) { database_.check(sqlite3_bind_int64(handle_, place, value)); }
void Statement::bind(int place, double value) { database_.check(sqlite3_bind_double(handle_, place, value)); }

void Statement::bind(int place, std::string_view value) {
  const char* start = value.empty() ? "" : value.data();
  database_.check(sqlite3_bind_text64(handle_, place, start, value.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Statement::bind(int place, ByteView value) {
  database_.check(value.empty() ? sqlite3_bind_zeroblob(handle_, place, 0)
                                : sqlite3_bind_blob64(handle_, place, value.data(), value.size(), SQLITE_TRANSIENT));
}

}  // namespace ommat
