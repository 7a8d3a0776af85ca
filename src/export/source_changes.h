#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>

#include "export/outcome.h"
#include "export/scratch_database.h"
#include "label/stored_job.h"

namespace ommat {

// Lists a job's source again, and tells which answers are no longer about what it holds. The job is left as it is.
class SourceChanges {
 public:
  SourceChanges(const StoredLabelJob& job, const std::filesystem::path& scratch_folder, const std::stop_token& stop);

  // Omission::changed or Omission::missing, if either holds for this finished item.
  [[nodiscard]] std::optional<Omission> of(const JobItem& item) const;

  // The episode in whose middle a limit ended the job.
  [[nodiscard]] std::optional<std::int64_t> cut_episode() const { return cut_episode_; }

  // How many of the source's first items take in all the finished ones, though others may have come between them.
  [[nodiscard]] std::int64_t reach() const { return reach_; }

 private:
  [[nodiscard]] static std::string place_of(const JobItem& item);

  ScratchDatabase files_;
  mutable Statement state_of_;
  std::optional<std::int64_t> cut_episode_;
  std::int64_t reach_ = 0;
};

// Whether the file that Source::media has just opened is another than the one that was answered.
bool was_replaced(const JobItem& item);

// A job knows an episode only by its length, so for a dataset on disk this warns of files that are newer than the job.
std::optional<std::string> note_on_newer_files(const StoredLabelJob& job);

}  // namespace ommat
