#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/backend.h"
#include "journal/runner.h"
#include "sources/source.h"

namespace ommat {

// What a cascade asks its model about an item.
struct JudgeQuestion {
  Request request;  // all but the user's message and the seed
  std::string prompt;
  std::function<Backend&()> backend;  // called only if something is left to ask
  decltype(Work::content_version) content_version;
};

struct JudgeAnswer {
  std::optional<std::string> error;
  std::size_t choice = 0;
  std::optional<ChoiceScores> scores;
  Usage usage;
};

// Asks the model about items of one source, and never twice: its answers are kept in a journal of their own.
class Judge {
 public:
  // `settings` are the job's. `source` and `question` must outlive this.
  Judge(const std::filesystem::path& file, const Settings& settings, const Source& source,
        const JudgeQuestion& question, std::uint64_t seed, bool retry_failed);

  [[nodiscard]] Journal& journal() { return journal_; }

  // An answer for each item.
  [[nodiscard]] std::vector<JudgeAnswer> ask(std::span<const JobItem> items, const RunOptions& options,
                                             const std::stop_token& stop);

 private:
  Journal journal_;
  const Source& source_;
  const JudgeQuestion& question_;
  std::uint64_t seed_;
};

}  // namespace ommat
