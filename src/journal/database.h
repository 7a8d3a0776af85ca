#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"

struct sqlite3;
struct sqlite3_stmt;

namespace ommat {

// An SQLite file whose failures are Errors that name it. It takes no locks: its owner keeps other users out.
class Database {
 public:
  // With an empty path, it is in memory.
  explicit Database(std::filesystem::path file);
  // One in memory, with the content that image() gave. `name` is for errors.
  Database(ByteView image, std::filesystem::path name);
  ~Database();
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  [[nodiscard]] Bytes image() const;

  void execute(const std::string& sql);
  [[nodiscard]] std::int64_t integer_of(const char* query);

  // Keeps all that `change` does, or nothing if it throws.
  void transact(const std::function<void()>& change);

 private:
  friend class Statement;
  void check(int code) const;

  std::filesystem::path file_;
  sqlite3* handle_ = nullptr;
};

class Statement {
 public:
  Statement(Database& database, const std::string& sql);
  ~Statement();
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;

  // Resets it and binds these parameters, which are copied.
  template <typename... Values>
  Statement& with(const Values&... values) {
    restart();
    int place = 0;
    (bind(++place, values), ...);
    return *this;
  }

  // False after the last row.
  bool next();
  void run();

  // Null counts as 0, or as an empty text.
  [[nodiscard]] std::int64_t integer(int column) const;
  [[nodiscard]] std::string text(int column) const;

  [[nodiscard]] std::optional<std::int64_t> optional_integer(int column) const;
  [[nodiscard]] std::optional<double> optional_real(int column) const;
  [[nodiscard]] std::optional<std::string> optional_text(int column) const;

 private:
  [[nodiscard]] bool has(int column) const;
  void restart();
  void bind(int place, std::int64_t value);
  void bind(int place, double value);
  void bind(int place, std::string_view value);
  void bind(int place, ByteView value);

  template <typename Value>
  void bind(int place, const std::optional<Value>& value) {
    if (value) bind(place, *value);
  }

  Database& database_;
  sqlite3_stmt* handle_ = nullptr;
};

}  // namespace ommat
