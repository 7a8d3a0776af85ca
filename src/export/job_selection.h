#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "export/options.h"
#include "export/outcome.h"
#include "export/source_changes.h"

namespace ommat {

// Decides which of a job's items an export takes, by the answer to the first prompt. A person's check wins.
class JobSelection {
 public:
  // An item without an omission has labels.
  using Visitor = std::function<void(const JobItem&, const std::vector<Label>&, std::optional<Omission>)>;

  // Throws for options that do not apply to the job.
  JobSelection(const StoredLabelJob& job, const ExportOptions& options, const std::filesystem::path& scratch_folder,
               std::stop_token stop);

  [[nodiscard]] const StoredLabelJob& job() const { return job_; }
  [[nodiscard]] const SourceChanges& changes() const { return *changes_; }

  // Leaves one of each group of copies selected.
  void drop_duplicates(std::vector<std::string>& notes);

  // Every item: the finished ones in order, and then the others.
  void for_each(const Visitor& visit) const;

  // Only the items that are taken, with progress. The others are counted in `outcome`.
  void for_each_taken(ExportOutcome& outcome,
                      const std::function<void(const JobItem&, const std::vector<Label>&)>& visit) const;

 private:
  [[nodiscard]] bool is_chosen(const JobItem& item) const;
  [[nodiscard]] std::optional<Omission> judge(const JobItem& item, const Label& label) const;

  const StoredLabelJob& job_;
  const ExportOptions& options_;
  std::stop_token stop_;
  std::set<std::string> answers_;
  std::set<std::int64_t> episodes_;
  std::set<std::int64_t> duplicates_;  // by position
  std::optional<SourceChanges> changes_;
};

// Those of the first prompt.
const std::vector<std::string>& choices_of(const StoredLabelJob& job);

}  // namespace ommat
