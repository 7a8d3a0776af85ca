#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ommat {

// The plan gives the same answers, and the same JSON, as OpenMed's `plan_batch_memory`.

inline constexpr std::uint64_t kMaxPlannedBytes = std::numeric_limits<std::int64_t>::max();
inline constexpr std::int64_t kMaxManifestCount = std::numeric_limits<std::int32_t>::max();  // seconds too
inline constexpr std::size_t kMaxPlannedAssets = 10'000;

// What a file's headers say. It holds nothing that could tell which file it is.
struct AssetManifest {
  std::string media_type;  // "image/png", "audio/wav", "application/dicom"
  std::optional<std::int64_t> width = std::nullopt;
  std::optional<std::int64_t> height = std::nullopt;
  std::optional<std::int64_t> frames = std::nullopt;  // needed for a still too
  std::optional<double> duration_seconds = std::nullopt;
};

// How the caller will decode. Nothing is guessed: an asset that needs an absent factor cannot be estimated.
struct MemoryPolicy {
  std::optional<std::int64_t> image_bytes_per_pixel = std::nullopt;
  std::optional<std::int64_t> dicom_bytes_per_pixel = std::nullopt;
  std::optional<std::int64_t> audio_sample_rate_hz = std::nullopt;
  std::optional<std::int64_t> audio_channels = std::nullopt;
  std::optional<std::int64_t> audio_bytes_per_sample = std::nullopt;
};

struct MemoryFactor {
  std::string_view name;
  std::optional<std::int64_t> MemoryPolicy::* value;
  std::int64_t most;  // the least is 1
};

inline constexpr MemoryFactor kMemoryFactors[] = {
    {"image_bytes_per_pixel", &MemoryPolicy::image_bytes_per_pixel, 1024},
    {"dicom_bytes_per_pixel", &MemoryPolicy::dicom_bytes_per_pixel, 1024},
    {"audio_sample_rate_hz", &MemoryPolicy::audio_sample_rate_hz, std::numeric_limits<std::uint32_t>::max()},
    {"audio_channels", &MemoryPolicy::audio_channels, 1024},
    {"audio_bytes_per_sample", &MemoryPolicy::audio_bytes_per_sample, 1024},
};

enum class Modality { image, dicom, audio, pdf };
enum class PlanReason { insufficient_metadata, estimate_saturated, budget_exceeded };
enum class PlanOutcome { accept, split, reject };

struct AssetEstimate {
  std::optional<Modality> modality = std::nullopt;
  std::optional<std::uint64_t> bytes = std::nullopt;  // without the overhead
  std::optional<PlanReason> reason = std::nullopt;
  std::string_view field_name = {};  // with insufficient_metadata, the first input that is missing
};

// The assets at positions [begin, end).
struct PlannedBatch {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::uint64_t bytes = 0;  // with one overhead
};

struct MemoryPlan {
  PlanOutcome outcome = PlanOutcome::reject;
  std::uint64_t budget_bytes = 0;
  std::uint64_t overhead_bytes = 0;
  std::vector<AssetEstimate> assets;  // by position
  std::vector<PlannedBatch> batches;  // none on reject
};

// Throws bad_input for a number out of its range, and for no assets or more than kMaxPlannedAssets.
MemoryPlan plan_memory(std::span<const AssetManifest> assets, const MemoryPolicy& policy, std::uint64_t budget_bytes,
                       std::uint64_t overhead_bytes);

// "budget_exceeded".
std::string_view reason_code(PlanReason reason);

// Compact, in a fixed key order, with no final newline.
std::string plan_json(const MemoryPlan& plan);

}  // namespace ommat
