#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "journal/asker.h"
#include "policy/blame.h"

namespace ommat {

// A picture that no vision model has reason to refuse.
Part plain_picture(std::string name);

// Keeps the errors that may not be their items' fault out of the journal, until an answer or a control request shows
// that they are. Any thread may use it.
class HeldRefusals {
 public:
  using Entries = std::vector<Journal::Entry>;

  enum class Origin { source, backend };

  // Both must outlive this.
  HeldRefusals(const Work& work, const JobAsker& asker) : work_(work), asker_(asker) {}

  // The number of an item that is about to be read.
  [[nodiscard]] std::uint64_t start_item();

  void hold(Origin origin, Journal::Entry refusal);

  // Those that this item's answer shows to be their own items' fault.
  [[nodiscard]] Entries after_answer(const JobItem& item, std::uint64_t number);

  // Sends a control request if one is due. Returns the refusals if it passes, and throws the reason to halt if it
  // fails.
  [[nodiscard]] Entries settle(Origin origin, bool is_last, bool has_answers, const std::stop_token& stop);

 private:
  [[nodiscard]] RefusalRun<Journal::Entry>& run_of(Origin origin) {
    return origin == Origin::source ? unread_ : refused_;
  }
  [[nodiscard]] bool is_source_gone(const std::optional<JobItem>& answered, const std::stop_token& stop) const;
  [[nodiscard]] bool is_refused(const JobItem& like, Control control, const std::stop_token& stop) const;

  const Work& work_;
  const JobAsker& asker_;

  std::mutex mutex_;
  std::uint64_t started_ = 0;
  RefusalRun<Journal::Entry> unread_;
  RefusalRun<Journal::Entry> refused_;
  std::optional<JobItem> last_answered_;
};

}  // namespace ommat
