#include <vector>

#include "admission/manifest.h"
#include "fuzzer.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ommat;
  std::vector<AssetManifest> assets;
  fuzz::succeeds([&] { assets = parse_manifests(as_text({data, size})); });
  if (assets.empty()) return 0;

  // Whatever was read can be planned, so nothing is caught here.
  const std::uint64_t budget = kMaxPlannedBytes >> size % 63;
  const MemoryPlan plan = plan_memory(assets, {3, 1024, 4'294'967'295, 1024, 1}, budget, size);
  for (const PlannedBatch& batch : plan.batches) fuzz::require(batch.bytes <= budget, "a batch fits the budget");
  fuzz::require(plan_json(plan).ends_with("]}"), "a plan can be written");
  return 0;
}
