#pragma once

#include <cstddef>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "engine/sequence.h"
#include "models/model.h"
#include "policy/batcher.h"
#include "policy/slot_cache.h"

namespace ommat {

// What a decoder needs beside its pages. All are 0 if every layer attends to the whole sequence.
struct SlotNeeds {
  SlotNeeds(const Decoder::Shape& shape, std::size_t step_tokens);

  std::size_t bytes = 0;         // of a slot
  std::size_t reach = 0;         // a token needs the slots of so many before it
  std::size_t per_sequence = 0;  // the most that one reserves
};

// Gives sequences the slots of a decoder with recurrent state or sliding layers. A prefix can be resumed only where the
// tokens before its end still have theirs: the last token its state, or those of the last window their pages.
class SlotKeeper {
 public:
  // The decoder's memory has kSpareStates more states than `slots`: the first one, and one for branches.
  static constexpr std::size_t kSpareStates = 2;

  SlotKeeper(const Decoder::Shape& shape, std::size_t slots, std::size_t step_tokens);

  // The most tokens of a sequence that there are slots for.
  [[nodiscard]] std::size_t longest_sequence() const;
  // Lowers `room`, so that the sequences that it admits can have their slots beside the running ones.
  void limit(Batcher::Capacity& room, std::span<const std::unique_ptr<Sequence>> running) const;

  // Of the cached pages that could lengthen a sequence's path, how many it can skip.
  std::size_t resumable(Sequence& sequence, std::span<const Page> found) const;
  // Pins just the slots that the sequence's next token needs. It must have no row in a pass that is still to run.
  void hold_end(Sequence& sequence);
  void release(Sequence& sequence);

  // Gives slots to the rows that have just lengthened a sequence's path.
  void bind(Sequence& sequence, std::span<BatchRow> rows);
  // The same for the last rows of a branch, whose pages count from `first_spare`. `window` must last for the pass.
  void bind_branch(const Sequence& sequence, std::span<BatchRow> rows, Page first_spare,
                   std::vector<Slot>& window) const;

  // Keeps a prefix resumable for ever. It must be resumable now.
  void pin_permanently(std::span<const Page> pages);
  void forget_unpinned() { cache_.forget_unpinned(); }

 private:
  [[nodiscard]] std::size_t available() const { return slots_ - permanent_pins_.size(); }
  void bind_states(Sequence& sequence, std::span<BatchRow> rows);
  void bind_window(Sequence& sequence, std::span<BatchRow> rows);

  SlotNeeds needs_;
  bool is_recurrent_;
  std::size_t slots_;
  SlotCache cache_;
  std::set<Page> permanent_pins_;
};

}  // namespace ommat
