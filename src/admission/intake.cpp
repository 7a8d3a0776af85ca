#include "admission/intake.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "admission/decode_cache.h"
#include "base/notice.h"
#include "base/option.h"

namespace ommat {
namespace {

constexpr std::size_t kDecodeThreads = 4;  // of one request
constexpr auto kMaxDecodeTime = std::chrono::minutes(5);

// The plan has one factor for all pictures, and decoders differ. So the factor is 1, and a manifest's `frames` counts
// the planes of one byte a pixel that are held at once. Audio counts as an upstream decodes it.
constexpr MemoryPolicy kIntakePolicy = {.image_bytes_per_pixel = 1,
                                        .dicom_bytes_per_pixel = 1,
                                        .audio_sample_rate_hz = 16'000,
                                        .audio_channels = 1,
                                        .audio_bytes_per_sample = 4};

AssetManifest planned_as(const Asset& asset) {
  if (asset.kind == Asset::Kind::audio) {
    return {.media_type = std::string(asset.sound.media_type), .duration_seconds = asset.sound.duration_seconds};
  }
  const Size size = asset.clip.size;
  const std::uint64_t planes = divide_up(asset.working_bytes, pixels_in(size));
  return {.media_type = asset.kind == Asset::Kind::dicom ? "application/dicom" : "image/x-rgb",
          .width = size.width,
          .height = size.height,
          .frames = static_cast<std::int64_t>(std::clamp<std::uint64_t>(planes, 1, kMaxManifestCount))};
}

// What decoding keeps stays through all batches, so it is the plan's overhead.
MemoryPlan plan_or_refuse(std::span<const Asset> assets, std::uint64_t budget) {
  std::vector<AssetManifest> manifests;
  manifests.reserve(assets.size());
  std::uint64_t kept = 0;
  for (const Asset& asset : assets) {
    manifests.push_back(planned_as(asset));
    kept += asset.kept_bytes;
  }
  MemoryPlan plan = plan_memory(manifests, kIntakePolicy, budget, kept);
  for (std::size_t position = 0; position < assets.size(); ++position) {
    const AssetEstimate& estimate = plan.assets[position];
    if (!estimate.reason) continue;
    throw MediaRejected(
        *estimate.reason,
        fmt::format("{}: the memory plan rejects the asset at position {} ({}): it takes {} to decode and the request "
                    "keeps {}, but the budget is {}; use smaller or fewer media, or raise {}",
                    assets[position].name, position, reason_code(*estimate.reason),
                    format_size(estimate.bytes.value_or(kMaxPlannedBytes)), format_size(plan.overhead_bytes),
                    format_size(budget), option::kMediaMemory));
  }
  return plan;
}

void decode_batch(const PlannedBatch& batch, const Intake::Decode& decode, const Deadline& deadline) {
  std::vector<std::exception_ptr> errors(batch.end - batch.begin);
  std::vector<Notices> notices(errors.size());
  std::atomic<std::size_t> next = batch.begin;
  const auto work = [&] {
    NoticeCollector collector;
    for (std::size_t position = next++; position < batch.end; position = next++) {
      try {
        decode(position, deadline);
        notices[position - batch.begin] = collector.take();
      } catch (...) {
        errors[position - batch.begin] = std::current_exception();
        next = batch.end;
      }
    }
  };
  std::vector<std::jthread> helpers;
  helpers.reserve(kDecodeThreads);
  while (helpers.size() + 1 < std::min(errors.size(), kDecodeThreads)) {
    try {
      helpers.emplace_back(work);
    } catch (const std::system_error&) {
      break;  // the system has no thread to spare, and this one will do
    }
  }
  work();
  helpers.clear();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  std::ranges::for_each(notices, raise_notices);
}

}  // namespace

void check_plan(std::span<const Asset> assets, const MemoryBudget& memory_budget) {
  if (!assets.empty()) plan_or_refuse(assets, memory_budget.stats().budget);
}

Reservation reserve_for_decoding(std::string_view name, std::uint64_t bytes, const std::stop_token& stop) {
  if (const std::uint64_t budget = media_budget().stats().budget; bytes > budget) {
    throw bad_input("{}: takes {} to decode, but the budget is {}; use a smaller video, or raise {}", name,
                    format_size(bytes), format_size(budget), option::kMediaMemory);
  }
  Reservation reservation = media_budget().reserve(bytes, bytes, Lane::bulk, stop);
  decode_cache().make_room();
  return reservation;
}

Intake::Intake(std::span<const Asset> assets, Lane lane, std::stop_token stop, MemoryBudget& memory_budget)
    : assets_(assets), stop_(std::move(stop)), memory_budget_(memory_budget) {
  if (stop_.stop_requested()) throw cancelled();
  if (assets.empty()) return;
  const MemoryPlan plan = plan_or_refuse(assets, memory_budget.stats().budget);
  const std::uint64_t largest = std::ranges::max(plan.assets, {}, &AssetEstimate::bytes).bytes.value_or(0);
  const std::uint64_t batch = std::ranges::max(plan.batches, {}, &PlannedBatch::bytes).bytes;
  // Smaller batches do as well, so it waits only for room to decode one asset at a time.
  const std::uint64_t wanted = std::min(batch, plan.overhead_bytes + kDecodeThreads * largest);
  reservation_ = memory_budget.reserve(plan.overhead_bytes + largest, wanted, lane, stop_);
  decode_cache().make_room();
}

Intake::~Intake() {
  reservation_ = {};
  memory_budget_.trim_if_due();
}

void Intake::run(const Decode& decode) const {
  if (assets_.empty()) return;
  const Deadline deadline{.stop = stop_, .at = Clock::now() + kMaxDecodeTime};
  const MemoryPlan plan = plan_or_refuse(assets_, reservation_.bytes());
  for (const PlannedBatch& batch : plan.batches) decode_batch(batch, decode, deadline);
}

}  // namespace ommat
