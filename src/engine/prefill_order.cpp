#include "engine/prefill_order.h"

#include <algorithm>

namespace ommat {

void PrefillOrder::sort(std::vector<std::unique_ptr<Sequence>>& running) {
  for (FairShare& share : lanes_) {
    for (auto next = share.tenants().begin(); next != share.tenants().end();) {
      const std::string tenant = (next++)->first;
      const auto waits = [&](const auto& sequence) {
        return &share_of(*sequence) == &share && sequence->tenant == tenant && !sequence->is_prefilled();
      };
      if (std::ranges::none_of(running, waits)) share.leave(tenant);
    }
  }
  for (const auto& sequence : running) {
    if (!sequence->is_prefilled()) share_of(*sequence).join(sequence->tenant);
  }
  std::ranges::sort(running, {}, [this](const auto& sequence) {
    return std::pair(sequence->is_prefilled() ? 0 : share_of(*sequence).served(sequence->tenant), sequence->id);
  });
}

}  // namespace ommat
