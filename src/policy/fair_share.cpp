#include "policy/fair_share.h"

#include <algorithm>

namespace ommat {

void FairShare::join(const std::string& tenant) {
  if (served_.contains(tenant)) return;
  std::uint64_t most = 0;
  for (const auto& [other, served] : served_) most = std::max(most, served);
  clock_ = std::min(clock_, most);
  // Whoever had the last turn yields to the next newcomer, even if it had nothing waiting in between.
  served_[tenant] = clock_ + (last_charged_ == tenant ? 1 : 0);
}

void FairShare::charge(const std::string& tenant, std::uint64_t tokens) {
  std::uint64_t& served = served_.at(tenant);
  clock_ = served;
  served += std::max<std::uint64_t>(tokens, 1);
  last_charged_ = tenant;
}

// Its last tokens pass to the clock. Otherwise tenants that come and go would be served for nothing.
void FairShare::leave(const std::string& tenant) {
  if (last_charged_ == tenant) clock_ = served_.at(tenant);
  served_.erase(tenant);
}

}  // namespace ommat
