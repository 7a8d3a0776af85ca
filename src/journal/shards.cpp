#include "journal/shards.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <set>

#include "base/ascii.h"
#include "base/error.h"
#include "base/option.h"
#include "base/pause.h"
#include "journal/parts.h"

namespace ommat {
namespace {

constexpr const char* kSplitNote = "shards.count";
constexpr auto kLockPoll = std::chrono::milliseconds(20);

std::optional<Shard> shard_between(std::string_view text, std::string_view separator) {
  const std::size_t at = text.find(separator);
  if (at == text.npos) return std::nullopt;
  const std::optional<std::uint64_t> index = ascii::to_number(text.substr(0, at));
  const std::optional<std::uint64_t> count = ascii::to_number(text.substr(at + separator.size()));
  if (!index || !count || *count < 1 || *count > std::uint64_t{kMaxShards} || *index > *count) return std::nullopt;
  return Shard{static_cast<std::int64_t>(*index % *count), static_cast<std::int64_t>(*count)};
}

}  // namespace

Shard Shard::parse(std::string_view text) {
  if (const std::optional<Shard> shard = shard_between(text, "/")) return *shard;
  throw bad_input("{} is '{}'; give I/N, such as 0/4, with I from 0 to N-1 and N at most {}", option::kShard, text,
                  kMaxShards);
}

SharedJournal::SharedJournal(const std::filesystem::path& out, const std::string& kind, bool for_shard,
                             const std::stop_token& stop)
    : parts_(out / "shards"), kind_(kind) {
  if (for_shard || std::filesystem::is_directory(parts_)) {
    start_lock_ = std::make_unique<FileLock>(parts_ / "turn");
    while (!start_lock_->try_take()) pause_for(kLockPoll, stop);
  }
  journal_ = std::make_unique<Journal>(out / kJournalName, kind);
  JobParts(open_store(std::filesystem::absolute(out).string())).absorb_all(*journal_, /*and_remove=*/true);
  if (!std::filesystem::is_directory(parts_)) return;

  const std::set<std::filesystem::path> files(std::filesystem::directory_iterator(parts_), {});
  for (const std::filesystem::path& file : files) {
    const std::optional<Shard> shard = shard_between(file.stem().string(), "-of-");
    if (!shard || file.extension() != ".sqlite") continue;
    if (Journal::is_in_use(file)) {
      running_.push_back(*shard);
      continue;
    }
    journal_->absorb(Journal(file, kind));
    std::filesystem::remove(file.string() + "-wal");
    std::filesystem::remove(file);
  }
}

void SharedJournal::require_no_running_shard() const {
  if (running_.empty()) return;
  throw bad_input("{}: another run is using it, as shard {}/{}; wait for that one to end, or give another {}",
                  parts_.parent_path().string(), running_.front().index, running_.front().count, option::kOut);
}

void SharedJournal::take_exclusively() {
  require_no_running_shard();
  start_lock_.reset();
}

std::unique_ptr<Journal> SharedJournal::start(const Shard& shard, bool with_failed) {
  if (!running_.empty() && running_.front().count != shard.count) require_no_running_shard();
  auto part = std::make_unique<Journal>(parts_ / fmt::format("{}-of-{}.sqlite", shard.index, shard.count), kind_);
  std::vector<WorkUnit> units = journal_->units();
  std::erase_if(units, [&shard](const WorkUnit& unit) { return !shard.owns(unit); });
  journal_->set_note(kSplitNote, std::to_string(shard.count));
  journal_->hand_out(units, *part, with_failed);
  return part;
}

std::vector<Shard> SharedJournal::unfinished() const {
  const auto count = static_cast<std::int64_t>(ascii::to_number(journal_->note(kSplitNote).value_or("")).value_or(0));
  if (count == 0) return {};
  std::set<std::int64_t> indices;
  for (const WorkUnit& unit : journal_->units()) {
    if (unit.pending > 0) indices.insert(unit.number % count);
  }
  std::vector<Shard> shards;
  shards.reserve(indices.size());
  for (const std::int64_t index : indices) shards.push_back({index, count});
  return shards;
}

}  // namespace ommat
