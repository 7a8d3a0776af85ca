#pragma once

#include <optional>
#include <string>
#include <vector>

#include "embeddings/embeddings.h"
#include "journal/job.h"

namespace ommat {

// Embeds a source's items, and writes embeddings.parquet. Both arguments must outlive it.
class EmbeddingJob final : public Job {
 public:
  EmbeddingJob(const Source& source, const EmbedOptions& options) : source_(source), options_(options) {}

  [[nodiscard]] Layout layout() const override;
  void check_output(const std::filesystem::path& out) const override;
  std::vector<std::string> scan(const ItemVisitor& visit, const std::stop_token& stop) const override;
  void identify_model(const Settings& stored, ModelLookup lookup) override { model_ = options_.model(stored, lookup); }
  void agree(Journal& journal, bool is_shared) const override;
  void open_model() override { options_.embedder(); }
  void run(Journal& journal, const JobPlan& plan, const std::stop_token& stop) override;
  void write_outputs(const Journal& journal, const std::filesystem::path& out, const std::stop_token& stop) override;

  // Among the rows that were written.
  [[nodiscard]] const std::optional<std::string>& first_error() const { return first_error_; }
  [[nodiscard]] const std::vector<std::string>& notices() const { return notices_; }

 private:
  const Source& source_;
  const EmbedOptions& options_;
  Settings model_;
  std::optional<std::string> first_error_;
  std::vector<std::string> notices_;
};

}  // namespace ommat
