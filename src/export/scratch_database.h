#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "journal/database.h"

namespace ommat {

// Keeps on disk what would otherwise grow in memory with the items. Its file goes with it.
class ScratchDatabase {
 public:
  ScratchDatabase(std::filesystem::path file, const std::string& tables)
      : file_(std::move(file)), database_(std::make_unique<Database>(file_)) {
    database_->execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; " + tables);
  }

  ~ScratchDatabase() {
    database_.reset();
    std::error_code ignored;
    std::filesystem::remove(file_, ignored);
  }

  Database& operator*() const { return *database_; }

 private:
  std::filesystem::path file_;
  std::unique_ptr<Database> database_;
};

}  // namespace ommat
