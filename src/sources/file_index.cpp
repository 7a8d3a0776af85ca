#include "sources/file_index.h"

#include <fmt/format.h>

namespace ommat {
namespace {

std::string indexed_files_where(std::string_view condition) {
  return fmt::format("SELECT path, size, version, location FROM files WHERE {}", condition);
}

TreeFile indexed_file(const Statement& row) {
  return {row.text(0), static_cast<std::uint64_t>(row.integer(1)), row.text(2), row.text(3)};
}

}  // namespace

FileIndex::FileIndex() {
  // The one transaction is never committed, so nothing is written while the cache has room.
  database_.execute(R"(
      PRAGMA temp_store = FILE;
      CREATE TEMP TABLE files (path TEXT UNIQUE, name TEXT, size, version, location, is_used DEFAULT 0);
      CREATE INDEX by_name ON files (name);
      BEGIN)");
}

void FileIndex::add(const TreeFile& file) {
  const std::string name = file.path.substr(file.path.rfind('/') + 1);
  Statement(database_, "REPLACE INTO files (path, name, size, version, location) VALUES (?, ?, ?, ?, ?)")
      .with(file.path, name, static_cast<std::int64_t>(file.size), file.version, file.location)
      .run();
}

std::optional<TreeFile> FileIndex::find(const std::string& path) {
  Statement row(database_, indexed_files_where("path = ?"));
  return row.with(path).next() ? std::optional(indexed_file(row)) : std::nullopt;
}

std::optional<TreeFile> FileIndex::find_by_name(const std::string& name) {
  Statement row(database_, indexed_files_where("name = ?"));
  if (!row.with(name).next()) return std::nullopt;
  TreeFile file = indexed_file(row);
  return row.next() ? std::nullopt : std::optional(std::move(file));
}

void FileIndex::mark_used(const std::string& path) {
  Statement(database_, "UPDATE files SET is_used = 1 WHERE path = ?").with(path).run();
}

void FileIndex::for_each_unused(const FileTree::Visitor& visit) {
  Statement row(database_, indexed_files_where("NOT is_used ORDER BY rowid"));
  while (row.next()) {
    if (!visit(indexed_file(row))) return;
  }
}

}  // namespace ommat
