#pragma once

#include <filesystem>
#include <memory>
#include <stop_token>

#include "journal/shards.h"
#include "label/labeller.h"

namespace ommat {

// A labelling job, finished or not, opened from its folder alone. No run can use the folder meanwhile.
class StoredLabelJob {
 public:
  // Throws Fault::bad_input if the folder holds no such job, if it is in use, or if the job's source is gone.
  StoredLabelJob(std::filesystem::path folder, const std::stop_token& stop);

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] Journal& journal() const { return shared_->journal(); }
  [[nodiscard]] const Labeller& labeller() const { return labeller_; }
  [[nodiscard]] const LabelQuestions& questions() const { return labeller_.questions(); }
  [[nodiscard]] const Source& source() const { return labeller_.source(); }

 private:
  std::filesystem::path folder_;
  std::unique_ptr<SharedJournal> shared_;
  Labeller labeller_;
};

}  // namespace ommat
