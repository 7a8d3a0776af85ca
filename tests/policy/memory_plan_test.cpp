#include "policy/memory_plan.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/units.h"
#include "support/errors.h"

namespace ommat {
namespace {

constexpr MemoryPolicy kEveryFactor{4, 2, 16'000, 1, 4};

AssetManifest planned_still(std::int64_t width, std::int64_t height) { return {"image/png", width, height, 1}; }
AssetManifest planned_sound(double seconds) { return {.media_type = "audio/wav", .duration_seconds = seconds}; }

AssetEstimate estimate_alone(const AssetManifest& asset, const MemoryPolicy& policy = kEveryFactor) {
  return plan_memory({&asset, 1}, policy, kMaxPlannedBytes, 0).assets.at(0);
}

TEST(MemoryPlan, SplitsInOrderWithOneOverheadABatch) {
  const AssetManifest assets[] = {planned_still(1024, 1024), planned_sound(30)};
  EXPECT_EQ(plan_json(plan_memory(assets, kEveryFactor, 5 * kMiB, 256 * kKiB)),
            R"({"version":1,"outcome":"split","budget_bytes":5242880,"overhead_bytes":262144,"assets":[)"
            R"({"position":0,"modality":"image","estimated_bytes":4194304,"reason_code":null,"field_name":null},)"
            R"({"position":1,"modality":"audio","estimated_bytes":1920000,"reason_code":null,"field_name":null}],)"
            R"("batches":[{"positions":[0],"estimated_bytes":4456448},{"positions":[1],"estimated_bytes":2182144}]})");
}

TEST(MemoryPlan, EqualFits) {
  const AssetManifest assets[] = {planned_still(10, 10), planned_still(5, 10)};
  EXPECT_EQ(plan_memory(assets, kEveryFactor, 700, 100).outcome, PlanOutcome::accept);
  EXPECT_EQ(plan_memory(assets, kEveryFactor, 699, 100).outcome, PlanOutcome::split);
  EXPECT_EQ(plan_memory(assets, kEveryFactor, 500, 100).outcome, PlanOutcome::split);

  const MemoryPlan plan = plan_memory(assets, kEveryFactor, 499, 100);
  EXPECT_EQ(plan.outcome, PlanOutcome::reject);
  EXPECT_EQ(plan.assets[0].reason, PlanReason::budget_exceeded);
  EXPECT_EQ(plan.assets[0].bytes, 400U);
  EXPECT_EQ(plan.assets[1].reason, std::nullopt);
  EXPECT_TRUE(plan.batches.empty());
  EXPECT_EQ(plan_memory(assets, kEveryFactor, 0, kMaxPlannedBytes).assets[1].reason, PlanReason::budget_exceeded);
}

TEST(MemoryPlan, CountsSamplesOfTheDoubleAsGiven) {
  EXPECT_EQ(estimate_alone(planned_sound(0.1)).bytes, 1601U * 4);
  EXPECT_EQ(estimate_alone(planned_sound(0.125)).bytes, 2000U * 4);
  EXPECT_EQ(estimate_alone(planned_sound(5e-324)).bytes, 4U);
}

TEST(MemoryPlan, SaturatesJustPastTheLargestCount) {
  // 2^63 - 1 is (7^2 x 73 x 127 x 337) x 92737 x 649657.
  const AssetManifest largest{"image/png", 153'092'023, 92'737, 649'657};
  EXPECT_EQ(estimate_alone(largest, {1}).bytes, kMaxPlannedBytes);
  const AssetEstimate past = estimate_alone({"image/png", 1 << 21, 1 << 21, 1 << 21}, {1});
  EXPECT_EQ(past.reason, PlanReason::estimate_saturated);
  EXPECT_EQ(past.bytes, std::nullopt);
}

TEST(MemoryPlan, NamesTheFirstMissingInput) {
  EXPECT_EQ(estimate_alone({"image/png"}, {}).field_name, "width");
  EXPECT_EQ(estimate_alone({"image/png", 1, 1}).field_name, "frames");
  EXPECT_EQ(estimate_alone({"application/dicom", 1, 1, 1}, {4}).field_name, "dicom_bytes_per_pixel");
  EXPECT_EQ(estimate_alone(planned_sound(1), {}).field_name, "audio_sample_rate_hz");
  EXPECT_EQ(estimate_alone({"application/pdf", 1, 1, 1}).field_name, "width");
  EXPECT_EQ(estimate_alone({"video/mp4", 1, 1, 1}).field_name, "media_type");
  EXPECT_EQ(estimate_alone({"video/mp4", 1, 1, 1}).modality, std::nullopt);
}

TEST(MemoryPlan, RefusesNumbersOutOfRange) {
  using testing::fails_with;
  const std::vector<AssetManifest> crowd(kMaxPlannedAssets + 1, planned_still(1, 1));
  EXPECT_THAT([&] { plan_memory(crowd, kEveryFactor, 1, 0); }, fails_with("10000", "10001"));
  EXPECT_THAT([] { plan_memory({}, kEveryFactor, 1, 0); }, fails_with("there are 0"));
  EXPECT_THAT([&] { plan_memory({crowd.data(), 1}, kEveryFactor, kMaxPlannedBytes + 1, 0); }, fails_with("budget"));
  EXPECT_THAT([] { estimate_alone(planned_still(1, 1), {1025}); }, fails_with("image_bytes_per_pixel", "1024"));
  EXPECT_THAT([] { estimate_alone(planned_still(1, 0)); }, fails_with("asset 0", "height"));
  EXPECT_THAT([] { estimate_alone(planned_sound(std::nan(""))); }, fails_with("duration_seconds"));
}

}  // namespace
}  // namespace ommat
