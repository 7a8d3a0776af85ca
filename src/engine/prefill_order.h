#pragma once

#include <array>
#include <memory>
#include <vector>

#include "engine/sequence.h"
#include "policy/fair_share.h"

namespace ommat {

// Prefill and the encoder serve the running sequences from the first on. This orders them so that, within each lane,
// tenants share both by tokens.
class PrefillOrder {
 public:
  // Before each step. A tenant's own sequences stay in the order in which they started.
  void sort(std::vector<std::unique_ptr<Sequence>>& running);

  // For a sequence that was not yet prefilled at the last sort.
  void charge(const Sequence& sequence, std::size_t tokens) { share_of(sequence).charge(sequence.tenant, tokens); }

 private:
  FairShare& share_of(const Sequence& sequence) { return lanes_.at(static_cast<std::size_t>(sequence.lane)); }

  std::array<FairShare, 2> lanes_;
};

}  // namespace ommat
