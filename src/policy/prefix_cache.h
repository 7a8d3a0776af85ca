#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <tuple>
#include <variant>
#include <vector>

#include "base/backend.h"
#include "base/hash.h"
#include "base/time.h"
#include "base/token.h"

namespace ommat {

// A token's identity. A media token is known by its content, since all pictures share one placeholder id.
using Symbol = std::variant<TokenId, Fingerprint>;

// Whose entries these are. Every scope also sees the entries of kSharedScope.
using Scope = Fingerprint;
inline constexpr Scope kSharedScope{};

// The index of KV memory: a trie with one node for each cached token. A node's number is its page.
class PrefixCache {
 public:
  // A path from the root, every node of which is pinned until release().
  struct Path {
    Scope scope = kSharedScope;
    std::vector<Page> pages;
  };

  using Stats = BackendStats::Prefixes;

  // Of the cached pages that would lengthen a path, how many it can use. If empty, all.
  using Resumable = std::function<std::size_t(std::span<const Page>)>;

  explicit PrefixCache(std::size_t capacity) : capacity_(capacity) {}

  // The longest cached prefix of `symbols`.
  [[nodiscard]] Path lookup(const Scope& scope, std::span<const Symbol> symbols, Instant now,
                            const Resumable& resumable = {});

  // Lengthens `path` by as many of `more` as others have cached since the lookup, and returns how many.
  std::size_t follow(Path& path, std::span<const Symbol> more, Instant now, const Resumable& resumable = {});

  // Lengthens `path` by all of `more`, evicting as needed, and returns how many of them had to be added: those are the
  // last pages of the path, which the caller must fill. If they cannot fit beside the pins, nothing changes.
  [[nodiscard]] std::optional<std::size_t> insert(Path& path, std::span<const Symbol> more, Instant now);

  // Shortens `path` by a rejected draft. Pages that nothing else has used are free again at once.
  void take_back(Path& path, std::size_t count);

  void release(Path& path, Instant now);

  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] const Stats& stats() const { return stats_; }

 private:
  static constexpr Page kRoot = ~Page{0};

  using Edge = std::tuple<Page, Symbol, Scope>;  // from a parent
  using Edges = std::map<Edge, Page>;
  using Age = std::tuple<Instant, std::uint64_t, Page>;

  struct Node {
    Edges::iterator edge;
    Instant used;
    std::uint64_t birth = 0;
    std::uint32_t pins = 0;
    std::uint32_t children = 0;
    bool was_released = false;  // as part of a whole path, so it is more than a draft
  };

  [[nodiscard]] static Page end_of(const Path& path) { return path.pages.empty() ? kRoot : path.pages.back(); }
  [[nodiscard]] Age age_of(Page page) const { return {nodes_[page].used, nodes_[page].birth, page}; }
  [[nodiscard]] std::vector<Page> find(const Path& path, std::span<const Symbol> more) const;
  void pin(Path& path, Page page, Instant now);
  void offer_for_eviction(Page page);
  void remove_leaf(Page page);
  Page free_page();

  std::size_t capacity_;
  Edges edges_;
  std::vector<Node> nodes_;
  std::set<Age> evictable_;  // the unpinned leaves
  std::vector<Page> taken_back_;
  std::uint64_t births_ = 0;
  Stats stats_;
};

}  // namespace ommat
