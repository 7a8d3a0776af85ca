#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "label/stored_job.h"
#include "review/options.h"
#include "similar/duplicates.h"

namespace ommat {

class Relearner;
class VectorIndex;

// The embeddings in a reviewed job's folder, and the embedder, which is opened on first use. Any thread may call it.
class FolderEmbeddings {
 public:
  // The job and the options must outlive it.
  FolderEmbeddings(const StoredLabelJob& job, const ReviewOptions& options, const std::stop_token& stop);

  [[nodiscard]] bool exist() const { return exist_; }
  // Whether every item of the job is embedded or has failed, as far as is known.
  [[nodiscard]] bool are_complete() const { return are_complete_; }

  void make(const std::function<void(const JobProgress&)>& on_progress, const std::stop_token& stop);

  // Null without embeddings, and while they are being made.
  [[nodiscard]] std::unique_ptr<Relearner> open_relearner(std::size_t prompt, const std::stop_token& stop);

  // These two need exist(). The first gives ids, the nearest first.
  [[nodiscard]] std::vector<std::string> nearest(const std::string& phrase, std::size_t count,
                                                 const std::stop_token& stop);
  [[nodiscard]] std::vector<DuplicateGroup> duplicates(
      const std::function<void(std::size_t done, std::size_t total)>& on_progress, const std::stop_token& stop);

 private:
  void read_state(const std::stop_token& stop);
  Embedder& embedder();

  const StoredLabelJob& job_;
  const ReviewOptions& options_;
  std::stop_token stop_;
  std::atomic<bool> exist_ = false;
  std::atomic<bool> are_complete_ = false;
  std::atomic<bool> are_being_made_ = false;

  std::timed_mutex journal_mutex_;  // their journal has one user at a time
  std::int64_t listed_ = 0;
  std::int64_t failed_ = 0;

  std::mutex embedder_mutex_;
  Settings settings_;
  std::unique_ptr<Embedder> opened_;

  std::mutex index_mutex_;
  std::shared_ptr<const VectorIndex> index_;
};

}  // namespace ommat
