#include "admission/decode_cache.h"

#include <algorithm>
#include <bit>
#include <iterator>

#include "media/document/document.h"

namespace ommat {
namespace {

constexpr std::uint64_t kMinEntryBytes = 64 * kKiB;  // which bounds the number of entries

// Covers all that decides the result. A name or a URL is no part of it, so a file that has changed is decoded again.
Fingerprint decode_key(const Asset& asset, std::uint64_t backend_id, std::string_view salt) {
  Hasher hasher;
  hasher.add_number(backend_id).add_field(salt).add_number(asset.part.index());
  hasher.add_number(static_cast<std::uint64_t>(asset.kind));
  hasher.add_number(static_cast<std::uint64_t>(asset.detail));
  hasher.add_number(asset.clip.size.width).add_number(asset.clip.size.height).add_number(asset.frames.size());
  for (const std::int64_t frame : asset.frames) hasher.add_number(frame);
  if (const auto* picture = std::get_if<Picture>(&asset.part)) {
    if (asset.kind != Asset::Kind::page) return hasher.add(*picture->file).fingerprint();
    return hasher.add_number(picture->pages.front().first).add_field(picture->document->content_id()).fingerprint();
  }
  if (const auto* pixels = std::get_if<Pixels>(&asset.part)) return hasher.add(pixels->image->pixels).fingerprint();
  const auto& video = std::get<Video>(asset.part);
  const auto& [fps, max_frames, start, end] = video.frames;
  for (const std::optional<double>& setting : {fps, std::optional<double>(max_frames), start, end}) {
    hasher.add_number(setting.has_value() ? 1 : 0).add_number(std::bit_cast<std::uint64_t>(setting.value_or(0)));
  }
  return hasher.add_field(video.file->content_id()).fingerprint();
}

Decoded with_notices(const std::function<Decoded()>& decode) {
  NoticeCollector collector;
  Decoded decoded = decode();
  decoded.notices = collector.take();
  return decoded;
}

}  // namespace

class DecodeCache::Use {
 public:
  explicit Use(DecodeCache& cache) : cache_(cache) {}
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() { cache_.trim_idle(); }

 private:
  DecodeCache& cache_;
};

DecodeCache::Found DecodeCache::get(const Asset& asset, std::uint64_t backend_id, std::string_view salt,
                                    const Deadline& deadline, const std::function<Decoded()>& decode) {
  const Fingerprint key = decode_key(asset, backend_id, salt);
  const auto is_nobody_decoding = [&] { return !decoding_.contains(key); };
  std::unique_lock lock(mutex_);
  do {
    deadline.check(asset.name);
  } while (!decoding_ended_.wait_until(lock, deadline.stop, deadline.at, is_nobody_decoding));
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    ++stats_.hits;
    return take(found->second);
  }

  decoding_.insert(key);
  const auto end_decoding = [&] {
    lock.lock();
    decoding_.erase(key);
    decoding_ended_.notify_all();
  };
  lock.unlock();
  Entries fresh;
  try {
    auto decoded = std::make_shared<const Decoded>(with_notices(decode));
    fresh.push_back({.key = key, .decoded = decoded, .bytes = std::max(decoded->bytes, kMinEntryBytes)});
  } catch (...) {
    end_decoding();
    throw;
  }
  end_decoding();

  // The caller's reservation covers the new entry, so no room has to be made.
  by_key_.emplace(key, fresh.begin());
  entries_.splice(entries_.begin(), fresh);
  ++stats_.decoded;
  stats_.bytes += entries_.front().bytes;
  return take(entries_.begin());
}

DecodeCache::Found DecodeCache::take(Entries::iterator entry) {
  entries_.splice(entries_.begin(), entries_, entry);
  raise_notices(entry->decoded->notices);
  std::shared_ptr<const Use> use = entry->use.lock();
  if (!use) entry->use = use = std::make_shared<const Use>(*this);
  return {entry->decoded, std::move(use)};
}

void DecodeCache::make_room() {
  const MemoryBudget::Stats memory_budget = memory_budget_.stats();
  const std::uint64_t room = memory_budget.budget - std::min(memory_budget.budget, memory_budget.held);
  Entries evicted;  // freed after the mutex is released
  const std::scoped_lock lock(mutex_);
  while (stats_.bytes > room) evict(std::prev(entries_.end()), evicted);
}

void DecodeCache::trim_idle() {
  Entries evicted;
  const std::scoped_lock lock(mutex_);
  std::uint64_t idle = 0;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (!entry->use.expired()) continue;
    // One that is too large by itself must not push out the others.
    if (entry->bytes <= max_idle_bytes_) idle += entry->bytes;
    if (std::max(idle, entry->bytes) > max_idle_bytes_) evict(entry, evicted);
  }
}

void DecodeCache::evict(Entries::iterator entry, Entries& evicted) {
  stats_.bytes -= entry->bytes;
  by_key_.erase(entry->key);
  evicted.splice(evicted.end(), entries_, entry);
}

DecodeCache::Stats DecodeCache::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

DecodeCache& decode_cache() {
  // It is never destroyed, for the same reason as the budget.
  static auto* const cache = new DecodeCache(media_budget(), kMaxIdleDecodedBytes);
  return *cache;
}

}  // namespace ommat
