#include "stream/window.h"

#include <algorithm>
#include <iterator>
#include <limits>

#include "base/random.h"

namespace ommat {

void FrameWindow::expect(const Key& key, std::uint64_t position) { wanted_[key].positions.push_back(position); }

void FrameWindow::release(const Key& key, std::uint64_t position) {
  Wanted& wanted = wanted_.at(key);
  if (wanted.positions.size() == 1) {
    evict(key);
    wanted_.erase(key);
    return;
  }
  const bool is_held = holding_.erase({wanted.positions.front(), key}) > 0;
  wanted.positions.erase(std::ranges::lower_bound(wanted.positions, position));
  if (is_held) holding_.emplace(wanted.positions.front(), key);
}

std::vector<FrameWindow::Need> FrameWindow::missing_in_gop(const Key& key, const Coding& coding) const {
  const std::int64_t gop = coding.gop_of(key.row);
  const auto is_in_gop = [&](const Key& other) {
    return other.episode == key.episode && other.camera == key.camera && coding.gop_of(other.row) == gop;
  };
  auto entry = wanted_.find(key);
  while (entry != wanted_.begin() && is_in_gop(std::prev(entry)->first)) --entry;
  std::vector<Need> needs;
  for (; entry != wanted_.end() && is_in_gop(entry->first); ++entry) {
    if (entry->second.bytes == 0) needs.emplace_back(entry->second.positions.front(), entry->first);
  }
  std::ranges::sort(needs);
  return needs;
}

// The position up to which a pass keeps frames. Without it, long GOPs would all be decoded at once, fill the budget,
// and all need decoding again at once. So each GOP's positions are cut into periods with a random phase, which spreads
// the work evenly. A period is half over on average, so it can be twice as long as the budget holds items.
std::uint64_t FrameWindow::horizon(const Key& key, std::uint64_t position, const Coding& coding) const {
  constexpr std::int64_t kLongGop = 16;
  if (coding.longest_gop < kLongGop) return std::numeric_limits<std::uint64_t>::max();
  const std::uint64_t items = budget_ / (coding.frame_bytes * frames_per_item_);
  const std::uint64_t length = 2 * items + 1;
  const auto gop = static_cast<std::uint64_t>(coding.gop_of(key.row));
  const std::uint64_t phase = Random(Random(key.episode << 8 | key.camera).next() + gop).below(length);
  return position + length - (position + phase) % length;
}

FrameWindow::Pass FrameWindow::begin_pass(const Key& key, std::uint64_t position, const Coding& coding) {
  Pass pass{.id = ++passes_};
  const std::uint64_t end = horizon(key, position, coding);
  for (const auto& [needed_at, other] : missing_in_gop(key, coding)) {
    if (needed_at >= end) break;
    if (!evict_later_frames(coding.frame_bytes, std::max(needed_at, position)) && needed_at > position) break;
    Wanted& wanted = wanted_.at(other);
    wanted.pass = pass.id;
    wanted.bytes = coding.frame_bytes;
    bytes_ += wanted.bytes;
    holding_.emplace(needed_at, other);
    pass.rows.push_back(other.row);
  }
  std::ranges::sort(pass.rows);
  return pass;
}

bool FrameWindow::evict_later_frames(std::uint64_t bytes, std::uint64_t position) {
  while (bytes_ + bytes > budget_) {
    if (holding_.empty() || holding_.rbegin()->first <= position) return false;
    evict(Key(holding_.rbegin()->second));
  }
  return true;
}

void FrameWindow::evict(const Key& key) {
  Wanted& wanted = wanted_.at(key);
  holding_.erase({wanted.positions.front(), key});
  bytes_ -= std::exchange(wanted.bytes, 0);
  wanted.frame = nullptr;
  wanted.pass = 0;
}

bool FrameWindow::awaits(const Key& key, const Pass& pass) const {
  const auto found = wanted_.find(key);
  return found != wanted_.end() && found->second.pass == pass.id;
}

void FrameWindow::deliver(const Key& key, const Pass& pass, Frame frame, std::uint64_t bytes) {
  if (!awaits(key, pass)) return;
  Wanted& wanted = wanted_.at(key);
  bytes_ += bytes - std::exchange(wanted.bytes, bytes);
  wanted.frame = std::move(frame);
  wanted.pass = 0;
}

void FrameWindow::end_pass(const Key& key, const Pass& pass) {
  for (const std::int64_t row : pass.rows) {
    if (const Key other{key.episode, key.camera, row}; awaits(other, pass)) evict(other);
  }
}

}  // namespace ommat
