#pragma once

#include <string>
#include <vector>

#include "journal/journal.h"
#include "storage/store.h"

namespace ommat {

// The shares of a job that workers on other machines leave in its folder, on disk or in S3. Each is a small journal.
class JobParts {
 public:
  explicit JobParts(SharedStore out) : out_(std::move(out)) {}

  void save(const std::string& name, ByteView image) const;
  void remove(const std::string& name) const;

  // Gives `journal` the results of that part, if it has been saved.
  void absorb(const std::string& name, Journal& journal) const;

  // The same for all. Remove them only if `journal` is kept after the run.
  void absorb_all(Journal& journal, bool and_remove) const;

  // Those that workers left on disk when they were killed while saving. For the holder of the job's journal.
  void remove_drafts() const;

  [[nodiscard]] bool is_empty() const { return paths().empty(); }

 private:
  [[nodiscard]] std::vector<std::string> paths() const;

  SharedStore out_;
};

}  // namespace ommat
