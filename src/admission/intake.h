#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "admission/asset.h"
#include "admission/memory_budget.h"
#include "base/error.h"
#include "policy/memory_plan.h"

namespace ommat {

// The memory plan's `reject`.
class MediaRejected : public Error {
 public:
  MediaRejected(PlanReason reason, const std::string& message) : Error(Fault::bad_input, message), reason_(reason) {}

  [[nodiscard]] PlanReason reason() const { return reason_; }

 private:
  PlanReason reason_;
};

// Plans the assets under the whole memory budget, and throws a MediaRejected if they can never be decoded.
void check_plan(std::span<const Asset> assets, const MemoryBudget& memory_budget = media_budget());

// For frames that are decoded before they are part of any request. Waits in the bulk lane for so many bytes of the
// memory budget, and throws if it can never have them. Release them before making a request.
[[nodiscard]] Reservation reserve_for_decoding(std::string_view name, std::uint64_t bytes, const std::stop_token& stop);

// Decodes one request's media within the memory budget. It reserves once, for all that decoding keeps and for its
// largest batch.
class Intake {
 public:
  using Decode = std::function<void(std::size_t position, const Deadline& deadline)>;

  // Waits for the memory. The assets must outlive this.
  Intake(std::span<const Asset> assets, Lane lane, std::stop_token stop, MemoryBudget& memory_budget = media_budget());
  Intake(const Intake&) = delete;
  Intake& operator=(const Intake&) = delete;
  ~Intake();

  // Plans the assets under what was granted, and has `decode` called for each: batch after batch, and within a batch on
  // several threads at once. Of their errors it throws the one at the lowest position.
  void run(const Decode& decode) const;

  // For what outlives this. The rest goes back when this ends.
  [[nodiscard]] Reservation keep(std::uint64_t bytes) { return reservation_.split(bytes); }

 private:
  std::span<const Asset> assets_;
  std::stop_token stop_;
  MemoryBudget& memory_budget_;
  Reservation reservation_;
};

}  // namespace ommat
