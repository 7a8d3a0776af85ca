#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "review/folder_embeddings.h"
#include "review/job_answers.h"
#include "review/options.h"

namespace ommat {

// What a person says of one item.
struct ItemVerdict {
  std::int64_t position = 0;
  std::size_t prompt = 0;
  std::optional<std::string> answer;  // none withdraws the item's check
};

// A labelling job while a person checks it. No run can use its folder meanwhile. Any number of threads may call it.
class Review {
 public:
  Review(ReviewOptions options, const std::stop_token& stop);
  ~Review();

  [[nodiscard]] const ReviewOptions& options() const { return options_; }
  [[nodiscard]] const StoredLabelJob& job() const { return job_; }
  [[nodiscard]] FolderEmbeddings& embeddings() { return embeddings_; }
  // For all but the sheets, which change.
  [[nodiscard]] const JobAnswers& items() const { return answers_; }

  // Gives what `read` makes of a prompt's sheet, which does not change meanwhile.
  template <typename Read>
  auto with_sheet(std::size_t prompt, const Read& read) const {
    const std::scoped_lock lock(mutex_);
    return read(answers_.sheet(prompt));
  }

  // Stores all as one action, or throws and stores none. They are on disk when it returns.
  void check(std::span<const ItemVerdict> verdicts, CheckKind kind, const std::stop_token& stop);

  // How many actions the journal has, and so could be undone.
  [[nodiscard]] std::int64_t actions() const;
  // Takes back the last action, and gives the items that it was about, without answers. Throws if there is none.
  std::vector<ItemVerdict> undo();

  // Makes the embeddings that the folder lacks.
  void embed(const std::function<void(const JobProgress&)>& on_progress, const std::stop_token& stop);

  // Answers the unchecked items again, if the checks or the embeddings have changed. Checks may go on meanwhile.
  void learn(const std::stop_token& stop);

  // Stores what was learned, and writes labels.parquet and the other outputs if they are out of date. A draft has no
  // thumbnails in its report, and stays out of date.
  enum class Edition { draft, final };
  void write_outputs(Edition edition, const std::stop_token& stop);

 private:
  struct Learning;

  void learn_prompt(std::size_t prompt, const std::stop_token& stop);

  ReviewOptions options_;
  StoredLabelJob job_;
  FolderEmbeddings embeddings_;
  JobAnswers answers_;
  std::vector<Learning> learning_;

  // Each is taken before those that follow it, and before the journal's own.
  std::mutex learning_mutex_;
  mutable std::mutex change_mutex_;  // keeps the sheets' checks the same as the journal's
  mutable std::mutex mutex_;
};

}  // namespace ommat
