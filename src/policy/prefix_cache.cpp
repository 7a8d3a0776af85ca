#include "policy/prefix_cache.h"

#include <algorithm>

namespace ommat {

PrefixCache::Path PrefixCache::lookup(const Scope& scope, std::span<const Symbol> symbols, Instant now,
                                      const Resumable& resumable) {
  ++stats_.lookups;
  stats_.asked += symbols.size();
  Path path{.scope = scope};
  follow(path, symbols, now, resumable);
  return path;
}

std::size_t PrefixCache::follow(Path& path, std::span<const Symbol> more, Instant now, const Resumable& resumable) {
  std::vector<Page> found = find(path, more);
  if (resumable) found.resize(resumable(found));
  for (const Page page : found) pin(path, page, now);
  stats_.hit += found.size();
  return found.size();
}

std::optional<std::size_t> PrefixCache::insert(Path& path, std::span<const Symbol> more, Instant now) {
  const std::vector<Page> found = find(path, more);
  const auto pinned = std::ranges::count_if(found, [&](Page page) { return nodes_[page].pins != 0; });
  if (stats_.pinned + more.size() - static_cast<std::size_t>(pinned) > capacity_) return std::nullopt;

  for (const Page page : found) pin(path, page, now);
  for (const Symbol& symbol : more.subspan(found.size())) {
    const Page parent = end_of(path);
    const Page page = free_page();
    nodes_[page] = {.edge = edges_.emplace(Edge{parent, symbol, path.scope}, page).first, .birth = births_++};
    if (parent != kRoot) ++nodes_[parent].children;
    pin(path, page, now);
  }
  return more.size() - found.size();
}

void PrefixCache::take_back(Path& path, std::size_t count) {
  for (; count != 0; --count) {
    const Page page = path.pages.back();
    path.pages.pop_back();
    Node& node = nodes_[page];
    if (--node.pins == 0) --stats_.pinned;
    if (node.pins == 0 && node.children == 0 && !node.was_released) {
      remove_leaf(page);
      taken_back_.push_back(page);
    } else {
      offer_for_eviction(page);
    }
  }
}

void PrefixCache::release(Path& path, Instant now) {
  for (const Page page : path.pages) {
    nodes_[page].used = now;
    nodes_[page].was_released = true;
    if (--nodes_[page].pins == 0) --stats_.pinned;
  }
  offer_for_eviction(end_of(path));
  path.pages.clear();
}

std::vector<Page> PrefixCache::find(const Path& path, std::span<const Symbol> more) const {
  std::vector<Page> found;
  Page parent = end_of(path);
  for (const Symbol& symbol : more) {
    auto edge = edges_.find({parent, symbol, path.scope});
    if (edge == edges_.end()) edge = edges_.find({parent, symbol, kSharedScope});
    if (edge == edges_.end()) break;
    found.push_back(parent = edge->second);
  }
  return found;
}

void PrefixCache::pin(Path& path, Page page, Instant now) {
  if (nodes_[page].pins++ == 0) {
    ++stats_.pinned;
    evictable_.erase(age_of(page));
  }
  nodes_[page].used = now;
  path.pages.push_back(page);
}

void PrefixCache::offer_for_eviction(Page page) {
  if (page != kRoot && nodes_[page].pins == 0 && nodes_[page].children == 0) evictable_.insert(age_of(page));
}

void PrefixCache::remove_leaf(Page page) {
  const Page parent = std::get<0>(nodes_[page].edge->first);
  edges_.erase(nodes_[page].edge);
  --stats_.resident;
  if (parent != kRoot) --nodes_[parent].children;
  offer_for_eviction(parent);
}

// Pins run from the root, so while any node is unpinned, some leaf is.
Page PrefixCache::free_page() {
  ++stats_.resident;
  if (!taken_back_.empty()) {
    const Page page = taken_back_.back();
    taken_back_.pop_back();
    return page;
  }
  if (nodes_.size() < capacity_) {
    nodes_.emplace_back();
    return static_cast<Page>(nodes_.size() - 1);
  }
  const Page page = std::get<2>(evictable_.extract(evictable_.begin()).value());
  remove_leaf(page);
  ++stats_.evicted;
  return page;
}

}  // namespace ommat
