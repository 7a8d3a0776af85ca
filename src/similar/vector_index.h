#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "journal/settings.h"

namespace ommat {

// A unit vector times kFixedOne. A cosine is then right to four decimals, and its sum fits 32 bits.
using FixedVector = std::span<const std::int16_t>;
inline constexpr float kFixedOne = 32'767;

// Scales the vector to length 1 first. Empty if that cannot be done.
std::vector<std::int16_t> to_fixed(std::span<const float> vector);
float cosine(FixedVector a, FixedVector b);

// Allows for that rounding, so that equal vectors reach 1.
constexpr bool reaches(float cosine, float least) { return cosine >= least - 1e-4F; }

// The ids and vectors of a folder's embeddings.parquet, in a mapped copy that is quick to scan. The copy is made at
// first use, and again when the Parquet file has changed. It takes no job's lock.
class VectorIndex {
 public:
  VectorIndex(const std::filesystem::path& folder, const std::stop_token& stop);

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  // Those of the job that made the vectors; empty if another program wrote the file.
  [[nodiscard]] const Settings& settings() const { return settings_; }
  // False if the two name different models. Their precisions may differ.
  [[nodiscard]] bool may_share_embedder(const VectorIndex& other) const;
  [[nodiscard]] std::size_t dimension() const { return dimension_; }

  // Only items that have a vector are rows here.
  [[nodiscard]] std::size_t rows() const { return entries_.size(); }
  [[nodiscard]] std::optional<std::string> note_on_missing() const;

  [[nodiscard]] FixedVector vector(std::size_t row) const { return vectors_.subspan(row * dimension_, dimension_); }
  [[nodiscard]] std::string_view id(std::size_t row) const;
  // In seconds, for a frame.
  [[nodiscard]] std::optional<double> timestamp(std::size_t row) const;
  // The item's row in the Parquet file, which in a finished job is its position in the journal.
  [[nodiscard]] std::int64_t position(std::size_t row) const { return entries_[row].position; }

  // Drops those rows' vectors from resident memory. They come back on access.
  void release(std::size_t first, std::size_t count) const;

  struct Entry {
    std::int64_t position;
    std::uint64_t id_end;
    double timestamp;  // NaN for none
  };

 private:
  std::filesystem::path folder_;
  MappedFile file_;
  Settings settings_;
  std::size_t dimension_ = 0;
  std::size_t failed_ = 0;
  std::size_t pending_ = 0;
  FixedVector vectors_;
  std::span<const Entry> entries_;
  std::string_view ids_;
};

}  // namespace ommat
