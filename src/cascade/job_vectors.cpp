#include "cascade/job_vectors.h"

#include <fcntl.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "embeddings/stored_vector.h"

namespace ommat {
namespace {

constexpr std::size_t kBlockRows = 256;  // stay in the processor's cache between reading and use
constexpr std::size_t kItemsListedAtOnce = 4'096;
constexpr const char* kScratchName = ".vectors.tmp";

using Match = JobVectors::Match;

// One of a job's items, which waits for its vector.
struct Wanted {
  std::uint64_t key = 0;
  std::int64_t position = 0;
  // Hashes of its content version. A prompt's placeholders add a last word to that of the media.
  std::size_t version = 0;
  std::size_t shorter_version = 0;
  bool is_found = false;
};

std::size_t hash_of_version(std::string_view version) { return std::hash<std::string_view>()(version); }

std::uint64_t match_key(const JobItem& item, Match match) {
  if (match == Match::by_id) return item_seed(0, item.id);
  return item_seed(0, fmt::format("{} {} {} {} {}", item.index.value_or(-1), item.episode_index.value_or(-1),
                                  item.frame_index.value_or(-1), item.camera.value_or(""), item.location));
}

// Sorted by key.
std::vector<Wanted> wanted_by(const Journal& job, Match match, const std::stop_token& stop) {
  std::vector<Wanted> wanted;
  for (std::vector<JobItem> items; !(items = job.items(std::ssize(wanted), kItemsListedAtOnce)).empty();) {
    if (stop.stop_requested()) throw cancelled();
    for (const JobItem& item : items) {
      const std::string_view version = item.content_version;
      wanted.push_back({match_key(item, match), item.position, hash_of_version(version),
                        hash_of_version(version.substr(0, version.rfind(' ')))});
    }
  }
  std::ranges::stable_sort(wanted, {}, &Wanted::key);
  return wanted;
}

std::optional<std::int64_t> claim_position(std::vector<Wanted>& wanted, const JobItem& embedded, Match match) {
  const std::size_t version = hash_of_version(embedded.content_version);
  for (Wanted& one : std::ranges::equal_range(wanted, match_key(embedded, match), {}, &Wanted::key)) {
    const bool is_current = match == Match::by_location || version == one.version || version == one.shorter_version;
    if (is_current && !std::exchange(one.is_found, true)) return one.position;
  }
  return std::nullopt;
}

}  // namespace

JobVectors::JobVectors(const std::filesystem::path& out, const Journal& job, Match match, const std::stop_token& stop)
    : JobVectors(StoredEmbeddings(out, stop), out, job, match, stop) {}

// The lock of `stored` keeps others from the scratch file's name.
JobVectors::JobVectors(const StoredEmbeddings& stored, const std::filesystem::path& out, const Journal& job,
                       Match match, const std::stop_token& stop)
    : settings_(stored.journal().settings()),
      dimension_(stored.dimension()),
      file_(out / kEmbeddingsFolder / kScratchName, O_RDWR | O_CREAT | O_TRUNC) {
  std::filesystem::remove(out / kEmbeddingsFolder / kScratchName);
  std::vector<Wanted> wanted = wanted_by(job, match, stop);
  entries_.resize(wanted.size());
  std::string unwritten;
  stored.journal().for_each_result([&](const JobItem& item, const ItemResult& result) {
    if (stop.stop_requested()) throw cancelled();
    const std::optional<std::int64_t> position = claim_position(wanted, item, match);
    if (!position) return;
    if (result.error || !result.notices.empty()) {
      remarks_[*position] = {.error = result.error, .notices = result.notices};
    }
    if (result.error) return;
    entries_[static_cast<std::size_t>(*position)] = {match_key(item, Match::by_id), std::ssize(positions_)};
    positions_.push_back(*position);
    unwritten += vector_as_result(stored_vector(result, dimension_));
    if (positions_.size() % kBlockRows == 0) file_.write(as_bytes(std::exchange(unwritten, {})));
  });
  file_.write(as_bytes(unwritten));

  for (const std::int64_t position : sample(kCollectionSample)) {
    const Embedding vector = at(position);
    collection_.insert(collection_.end(), vector.begin(), vector.end());
  }
}

bool JobVectors::has(std::int64_t position) const {
  return position >= 0 && position < std::ssize(entries_) && entry(position).row >= 0;
}

void JobVectors::read(std::size_t first_row, std::span<float> values) const {
  const std::span bytes(reinterpret_cast<std::uint8_t*>(values.data()), values.size_bytes());
  if (file_.read_at(first_row * dimension_ * sizeof(float), bytes) != bytes.size()) {
    throw failure("the copy of the embeddings ends early; check the disk, and run the command again");
  }
}

Embedding JobVectors::at(std::int64_t position) const {
  Embedding vector(dimension_);
  read(static_cast<std::size_t>(entry(position).row), vector);
  return vector;
}

void JobVectors::for_each_block(const std::function<void(const Block&)>& visit, const std::stop_token& stop,
                                std::size_t most_rows) const {
  const std::size_t step = kBlockRows * (1 + positions_.size() / most_rows);
  std::vector<float> values;
  for (std::size_t first = 0; first < positions_.size(); first += step) {
    if (stop.stop_requested()) throw cancelled();
    const std::size_t rows = std::min(kBlockRows, positions_.size() - first);
    values.resize(rows * dimension_);
    read(first, values);
    visit({std::span(positions_).subspan(first, rows), {values, dimension_}});
  }
}

std::vector<std::int64_t> JobVectors::sample(std::size_t most) const {
  std::vector<std::int64_t> chosen(std::min(positions_.size(), most));
  for (std::size_t i = 0; i < chosen.size(); ++i) chosen[i] = positions_[i * positions_.size() / chosen.size()];
  return chosen;
}

Learner JobVectors::learner(std::size_t classes, std::vector<float> trust) const {
  return {classes, std::move(trust), {collection_, dimension_}};
}

}  // namespace ommat
