#include "policy/memory_plan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>

#include "base/error.h"

namespace ommat {
namespace {

__extension__ using WideCount = unsigned __int128;

struct EstimateInput {
  std::string_view name;
  std::optional<WideCount> value;
};

void check_manifest(const AssetManifest& asset, std::size_t position) {
  const auto check_count = [&](std::string_view name, const std::optional<std::int64_t>& count) {
    if (count && (*count < 1 || *count > kMaxManifestCount)) {
      throw bad_input("asset {}: {} must be a whole number from 1 to {}", position, name, kMaxManifestCount);
    }
  };
  check_count("width", asset.width);
  check_count("height", asset.height);
  check_count("frames", asset.frames);
  const double seconds = asset.duration_seconds.value_or(1);
  if (std::isnan(seconds) || seconds <= 0 || seconds > static_cast<double>(kMaxManifestCount)) {
    throw bad_input("asset {}: duration_seconds must be above 0 and at most {}", position, kMaxManifestCount);
  }
}

void check_memory_policy(const MemoryPolicy& policy) {
  for (const MemoryFactor& factor : kMemoryFactors) {
    const std::int64_t value = (policy.*factor.value).value_or(1);
    if (value < 1 || value > factor.most) {
      throw bad_input("{} must be a whole number from 1 to {}", factor.name, factor.most);
    }
  }
}

std::optional<Modality> modality_of(std::string_view media_type) {
  if (media_type == "application/pdf") return Modality::pdf;
  if (media_type == "application/dicom") return Modality::dicom;
  if (media_type.starts_with("image/")) return Modality::image;
  if (media_type.starts_with("audio/")) return Modality::audio;
  return std::nullopt;
}

// The exact ceiling of seconds x rate. A product of doubles would round first: 0.1 is a little more than a tenth.
WideCount samples_in(double seconds, std::int64_t rate) {
  constexpr int kDigits = std::numeric_limits<double>::digits;
  int exponent = 0;
  const auto mantissa = static_cast<std::uint64_t>(std::ldexp(std::frexp(seconds, &exponent), kDigits));
  const WideCount scaled = WideCount{mantissa} * static_cast<std::uint64_t>(rate);
  const int shift = std::min(kDigits - exponent, 127);  // positive, as a duration is far below 2^53
  return ((scaled - 1) >> shift) + 1;
}

// The factors of an asset's size, in the order in which a missing one is named. Their product is below 2^104.
std::array<EstimateInput, 4> estimate_inputs(Modality modality, const AssetManifest& asset,
                                             const MemoryPolicy& policy) {
  if (modality == Modality::audio) {
    const std::optional<std::int64_t>& rate = policy.audio_sample_rate_hz;
    const std::optional<double>& seconds = asset.duration_seconds;
    // The rate is counted in the samples.
    return {{{"duration_seconds", seconds ? std::optional(samples_in(*seconds, rate.value_or(1))) : std::nullopt},
             {"audio_sample_rate_hz", rate ? std::optional(1) : std::nullopt},
             {"audio_channels", policy.audio_channels},
             {"audio_bytes_per_sample", policy.audio_bytes_per_sample}}};
  }
  const EstimateInput per_pixel = modality == Modality::image
                                      ? EstimateInput{"image_bytes_per_pixel", policy.image_bytes_per_pixel}
                                      : EstimateInput{"dicom_bytes_per_pixel", policy.dicom_bytes_per_pixel};
  return {{{"width", asset.width}, {"height", asset.height}, {"frames", asset.frames}, per_pixel}};
}

AssetEstimate estimate_asset(const AssetManifest& asset, const MemoryPolicy& policy, const MemoryPlan& plan) {
  const std::optional<Modality> modality = modality_of(asset.media_type);
  const auto missing = [&](std::string_view field) {
    return AssetEstimate{.modality = modality, .reason = PlanReason::insufficient_metadata, .field_name = field};
  };
  if (!modality) return missing("media_type");
  // A page has no size in pixels until it is rendered.
  if (modality == Modality::pdf) return missing("width");

  WideCount product = 1;
  for (const auto& [name, value] : estimate_inputs(*modality, asset, policy)) {
    if (!value) return missing(name);
    product *= *value;
  }
  if (product > kMaxPlannedBytes) return {.modality = modality, .reason = PlanReason::estimate_saturated};
  AssetEstimate estimate{.modality = modality, .bytes = static_cast<std::uint64_t>(product)};
  if (product + plan.overhead_bytes > plan.budget_bytes) estimate.reason = PlanReason::budget_exceeded;
  return estimate;
}

std::vector<PlannedBatch> pack_in_order(const MemoryPlan& plan) {
  std::vector<PlannedBatch> batches;
  for (std::size_t position = 0; position < plan.assets.size(); ++position) {
    const std::uint64_t bytes = plan.assets[position].bytes.value_or(0);
    if (batches.empty() || bytes > plan.budget_bytes - batches.back().bytes) {
      batches.push_back({.begin = position, .end = position, .bytes = plan.overhead_bytes});
    }
    ++batches.back().end;
    batches.back().bytes += bytes;
  }
  return batches;
}

std::string quoted_or_null(std::string_view word) { return word.empty() ? "null" : fmt::format("\"{}\"", word); }

}  // namespace

MemoryPlan plan_memory(std::span<const AssetManifest> assets, const MemoryPolicy& policy, std::uint64_t budget_bytes,
                       std::uint64_t overhead_bytes) {
  check_memory_policy(policy);
  if (budget_bytes > kMaxPlannedBytes || overhead_bytes > kMaxPlannedBytes) {
    throw bad_input("the budget and the overhead must each be at most {} bytes", kMaxPlannedBytes);
  }
  if (assets.empty() || assets.size() > kMaxPlannedAssets) {
    throw bad_input("a plan takes from 1 to {} assets, and there are {}", kMaxPlannedAssets, assets.size());
  }

  MemoryPlan plan{.budget_bytes = budget_bytes, .overhead_bytes = overhead_bytes};
  plan.assets.reserve(assets.size());
  for (const AssetManifest& asset : assets) {
    check_manifest(asset, plan.assets.size());
    plan.assets.push_back(estimate_asset(asset, policy, plan));
  }
  if (std::ranges::any_of(plan.assets, [](const AssetEstimate& asset) { return asset.reason.has_value(); }))
    return plan;
  plan.batches = pack_in_order(plan);
  plan.outcome = plan.batches.size() == 1 ? PlanOutcome::accept : PlanOutcome::split;
  return plan;
}

std::string_view reason_code(PlanReason reason) {
  constexpr std::string_view kCodes[] = {"insufficient_metadata", "estimate_saturated", "budget_exceeded"};
  return kCodes[static_cast<std::size_t>(reason)];
}

std::string plan_json(const MemoryPlan& plan) {
  constexpr std::string_view kOutcomes[] = {"accept", "split", "reject"};
  constexpr std::string_view kModalities[] = {"image", "dicom", "audio", "pdf"};
  std::string json;
  const auto out = std::back_inserter(json);
  fmt::format_to(out, R"({{"version":1,"outcome":"{}","budget_bytes":{},"overhead_bytes":{},"assets":[)",
                 kOutcomes[static_cast<std::size_t>(plan.outcome)], plan.budget_bytes, plan.overhead_bytes);
  for (std::size_t position = 0; position < plan.assets.size(); ++position) {
    const AssetEstimate& asset = plan.assets[position];
    fmt::format_to(out, R"({}{{"position":{},"modality":{},"estimated_bytes":{},"reason_code":{},"field_name":{}}})",
                   position == 0 ? "" : ",", position,
                   quoted_or_null(asset.modality ? kModalities[static_cast<std::size_t>(*asset.modality)] : ""),
                   asset.bytes ? std::to_string(*asset.bytes) : "null",
                   quoted_or_null(asset.reason ? reason_code(*asset.reason) : ""), quoted_or_null(asset.field_name));
  }
  json += R"(],"batches":[)";
  for (const PlannedBatch& batch : plan.batches) {
    fmt::format_to(out, R"({}{{"positions":[{})", batch.begin == 0 ? "" : ",", batch.begin);
    for (std::size_t position = batch.begin + 1; position < batch.end; ++position) fmt::format_to(out, ",{}", position);
    fmt::format_to(out, R"(],"estimated_bytes":{}}})", batch.bytes);
  }
  return json + "]}";
}

}  // namespace ommat
