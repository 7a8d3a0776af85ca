#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <stop_token>
#include <vector>

#include "base/descriptor.h"
#include "embeddings/embeddings.h"
#include "policy/learner.h"

namespace ommat {

// The embeddings in a job's folder, by the positions of the job's own items. They are copied to a nameless file there,
// which is many times as quick to read as their journal, needs no lock and takes no memory. Any thread may read them.
class JobVectors {
 public:
  // How the job's items are found among the embeddings. Only `label` gives them the same ids and content versions.
  enum class Match { by_id, by_location };

  struct Block {
    std::span<const std::int64_t> positions;
    Rows vectors;
  };

  JobVectors(const std::filesystem::path& out, const Journal& job, Match match, const std::stop_token& stop);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] std::size_t dimension() const { return dimension_; }

  // Of the items that have a vector, in the source's order.
  [[nodiscard]] const std::vector<std::int64_t>& positions() const { return positions_; }
  [[nodiscard]] bool has(std::int64_t position) const;

  // A hash of the item's id, so it stays the same when other items come and go.
  [[nodiscard]] std::uint64_t key(std::int64_t position) const { return entry(position).key; }
  [[nodiscard]] Embedding at(std::int64_t position) const;

  // The error or the notices that embedding left, for the items that have any.
  [[nodiscard]] const std::map<std::int64_t, ItemResult>& remarks() const { return remarks_; }

  // In order. If there are more than about `most_rows`, it takes blocks that are evenly spread.
  void for_each_block(const std::function<void(const Block&)>& visit, const std::stop_token& stop,
                      std::size_t most_rows = SIZE_MAX) const;

  // The positions of at most that many items, evenly spread.
  [[nodiscard]] std::vector<std::int64_t> sample(std::size_t most) const;

  // See Learner for `trust`.
  [[nodiscard]] Learner learner(std::size_t classes, std::vector<float> trust) const;

 private:
  struct Entry {
    std::uint64_t key = 0;
    std::int64_t row = -1;  // in the file
  };

  JobVectors(const StoredEmbeddings& stored, const std::filesystem::path& out, const Journal& job, Match match,
             const std::stop_token& stop);

  [[nodiscard]] const Entry& entry(std::int64_t position) const {
    return entries_.at(static_cast<std::size_t>(position));
  }
  void read(std::size_t first_row, std::span<float> values) const;

  Settings settings_;
  std::size_t dimension_;
  Descriptor file_;
  std::vector<Entry> entries_;  // by position
  std::vector<std::int64_t> positions_;
  std::map<std::int64_t, ItemResult> remarks_;
  std::vector<float> collection_;  // a sample, for learners
};

}  // namespace ommat
