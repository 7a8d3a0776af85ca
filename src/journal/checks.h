#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "journal/database.h"
#include "journal/journal.h"

// What a review adds to a job's journal: a person's checks, and the answers that were learned from them. Both lie
// beside the job's own results, so no run can overwrite them.
namespace ommat {

enum class CheckKind : std::uint8_t {
  look,
  audit,   // of an item that was drawn at random; it measures the answers, so it must not teach them
  import,  // one of the labels that a whole set came with
};

// A person's answer to one prompt about one item.
struct Check {
  std::string item;  // its id
  std::size_t prompt = 0;
  std::string content_version;
  std::string digest;  // of what was looked at, to know it again under another content version; may be empty
  CheckKind kind = CheckKind::look;
  std::optional<std::string> answer;  // none withdraws the earlier checks
};

// Checks that were made together, and are undone together. They are numbered from 1.
struct CheckAction {
  std::int64_t number = 0;
  std::vector<Check> checks;
};

// Other threads' calls of the journal wait while it lives.
class CheckReader {
 public:
  explicit CheckReader(const Journal& journal);

  // The latest for each prompt, unless it was withdrawn.
  [[nodiscard]] std::vector<Check> checks_of(const std::string& id);

  // The learned probabilities of the choices, by prompt, that are about this version of the item.
  [[nodiscard]] std::map<std::size_t, std::vector<float>> revisions_of(const JobItem& item);

 private:
  std::scoped_lock<std::recursive_mutex> lock_;
  bool has_checks_;
  bool has_revisions_;
  Statement checks_;
  Statement revisions_;
};

// The same holds for this. Each change is one transaction.
class CheckWriter {
 public:
  explicit CheckWriter(Journal& journal);

  // 0 if there is none.
  [[nodiscard]] std::int64_t last_action() const;

  // When these two return, the change would outlive a power cut.
  void add(std::span<const Check> checks);
  CheckAction undo();

  // Replaces a prompt's revisions. `probabilities_at` is given each finished item's position, and may give none.
  void revise(std::size_t prompt, const std::function<std::span<const float>(std::int64_t)>& probabilities_at);

  // Whether there was a change since the last mark_written().
  [[nodiscard]] bool has_unwritten() const;
  void mark_written();

 private:
  void change_durably(const std::function<void()>& change);

  std::scoped_lock<std::recursive_mutex> lock_;
  Journal& journal_;
  Database& database_;
};

}  // namespace ommat
