#include "policy/prefix_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "base/random.h"

namespace ommat {
namespace {

constexpr Scope kAlice{1};
constexpr Scope kBob{2};

Instant at_tick(std::uint64_t tick) { return Instant(Duration(tick)); }
std::vector<Symbol> spell(const std::string& word) { return {word.begin(), word.end()}; }

void add(PrefixCache& cache, const std::string& word, std::uint64_t tick, const Scope& scope = kAlice) {
  PrefixCache::Path path{.scope = scope};
  ASSERT_TRUE(cache.insert(path, spell(word), at_tick(tick)));
  cache.release(path, at_tick(tick));
}

std::size_t found(PrefixCache& cache, const std::string& word, const Scope& scope = kAlice) {
  PrefixCache::Path path = cache.lookup(scope, spell(word), at_tick(1000));
  const std::size_t length = path.pages.size();
  cache.release(path, at_tick(1000));
  return length;
}

TEST(PrefixCache, CountsSharedPrefixesOnce) {
  PrefixCache cache(10);
  add(cache, "abcd", 1);
  add(cache, "abxy", 2);
  EXPECT_EQ(found(cache, "abcz"), 3);
  EXPECT_EQ(cache.stats().resident, 6);
  EXPECT_EQ(cache.stats().lookups, 1);
  EXPECT_EQ(cache.stats().asked, 4);
  EXPECT_EQ(cache.stats().hit, 3);
}

TEST(PrefixCache, EvictsTheOldestLeafAndThenItsParent) {
  PrefixCache cache(5);
  add(cache, "abc", 1);
  add(cache, "axy", 2);
  add(cache, "pqr", 3);
  EXPECT_EQ(found(cache, "abc"), 1);
  EXPECT_EQ(found(cache, "axy"), 2);
  EXPECT_EQ(cache.stats().evicted, 3);
}

TEST(PrefixCache, TiesGoToTheOlderNode) {
  PrefixCache cache(2);
  for (const char* word : {"b", "a", "c"}) add(cache, word, 1);
  EXPECT_EQ(found(cache, "b"), 0);
  EXPECT_EQ(found(cache, "a"), 1);
}

TEST(PrefixCache, KnowsMediaByContent) {
  PrefixCache cache(4);
  PrefixCache::Path path{.scope = kAlice};
  ASSERT_EQ(cache.insert(path, std::vector<Symbol>{7, Fingerprint{1}}, at_tick(1)), 2);
  EXPECT_EQ(cache.lookup(kAlice, std::vector<Symbol>{7, Fingerprint{1}}, at_tick(2)).pages, path.pages);
  EXPECT_EQ(cache.lookup(kAlice, std::vector<Symbol>{7, Fingerprint{2}}, at_tick(2)).pages.size(), 1);
}

TEST(PrefixCache, KeepsScopesApartButForSharedEntries) {
  PrefixCache cache(10);
  add(cache, "sys", 1, kSharedScope);
  add(cache, "sys:a", 2, kAlice);
  EXPECT_EQ(found(cache, "sys:a", kAlice), 5);
  EXPECT_EQ(found(cache, "sys:a", kBob), 3);
  EXPECT_EQ(cache.stats().resident, 5);
}

TEST(PrefixCache, TakesBackOnlyWhatNothingElseHasUsed) {
  PrefixCache cache(6);
  add(cache, "abc", 1);
  PrefixCache::Path first{.scope = kAlice};
  PrefixCache::Path second{.scope = kAlice};
  ASSERT_EQ(cache.insert(first, spell("abcdef"), at_tick(2)), 3);
  ASSERT_EQ(cache.insert(second, spell("abcd"), at_tick(2)), 0);
  cache.take_back(first, 5);
  EXPECT_EQ(first.pages.size(), 1);
  EXPECT_EQ(cache.stats().resident, 4);
  cache.take_back(second, 3);
  EXPECT_EQ(cache.stats().resident, 3);
  EXPECT_EQ(cache.stats().pinned, 1);

  // The freed pages are used first, and then what an earlier answer left is evicted.
  ASSERT_EQ(cache.insert(first, spell("xyz"), at_tick(3)), 3);
  EXPECT_EQ(cache.stats().evicted, 0);
  ASSERT_EQ(cache.insert(second, spell("pq"), at_tick(3)), 2);
  EXPECT_EQ(cache.stats().evicted, 2);
  first.pages.insert(first.pages.end(), second.pages.begin() + 1, second.pages.end());
  EXPECT_TRUE(std::ranges::is_permutation(first.pages, std::vector<Page>{0, 1, 2, 3, 4, 5}));
}

// The rule, with each node known by its whole prefix.
class PlainCache {
 public:
  struct Node {
    std::uint64_t used = 0;
    std::uint64_t birth = 0;
    int pins = 0;
  };

  explicit PlainCache(std::size_t capacity) : capacity_(capacity) {}

  std::string lookup(const std::string& word, std::uint64_t now) {
    std::string held;
    while (held != word && nodes.contains(word.substr(0, held.size() + 1))) {
      held += word[held.size()];
      pin(held, now);
    }
    return held;
  }

  std::optional<std::size_t> insert(std::string& held, const std::string& more, std::uint64_t now) {
    const PlainCache before = *this;
    std::size_t added = 0;
    std::string path = held;
    for (const char letter : more) {
      path += letter;
      if (!nodes.contains(path)) {
        if (nodes.size() == capacity_ && !evict()) {
          *this = before;
          return std::nullopt;
        }
        nodes[path].birth = births_++;
        ++added;
      }
      pin(path, now);
    }
    held = path;
    return added;
  }

  void release(std::string held, std::uint64_t now) {
    for (; !held.empty(); held.pop_back()) {
      --nodes.at(held).pins;
      nodes.at(held).used = now;
    }
  }

  std::map<std::string, Node> nodes;
  std::uint64_t evicted = 0;

 private:
  void pin(const std::string& prefix, std::uint64_t now) {
    ++nodes[prefix].pins;
    nodes[prefix].used = now;
  }

  bool evict() {
    std::vector<std::tuple<std::uint64_t, std::uint64_t, std::string>> leaves;
    for (const auto& [prefix, node] : nodes) {
      const auto next = nodes.upper_bound(prefix);
      const bool is_leaf = next == nodes.end() || !next->first.starts_with(prefix);
      if (is_leaf && node.pins == 0) leaves.emplace_back(node.used, node.birth, prefix);
    }
    if (leaves.empty()) return false;
    nodes.erase(std::get<2>(std::ranges::min(leaves)));
    ++evicted;
    return true;
  }

  std::size_t capacity_;
  std::uint64_t births_ = 0;
};

TEST(PrefixCache, AgreesWithThePlainRule) {
  std::size_t refusals = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const std::size_t capacity = 1 + random.below(20);
    PrefixCache cache(capacity);
    PlainCache plain(capacity);
    std::vector<std::pair<PrefixCache::Path, std::string>> held;
    std::map<Page, std::string> contents;
    for (std::uint64_t now = 0; now < 150; now += random.below(2)) {
      std::string word(random.below(6), 'a');
      for (char& letter : word) letter = static_cast<char>('a' + random.below(3));
      const std::uint64_t action = held.empty() ? 0 : random.below(4);
      if (action == 0) held.emplace_back(cache.lookup(kAlice, spell(word), at_tick(now)), plain.lookup(word, now));
      const auto chosen = held.begin() + static_cast<std::ptrdiff_t>(random.below(held.size()));
      auto& [path, prefix] = *chosen;
      if (action == 1 || action == 2) {
        const std::optional<std::size_t> added = cache.insert(path, spell(word), at_tick(now));
        ASSERT_EQ(added, plain.insert(prefix, word, now));
        refusals += added ? 0 : 1;
        for (std::size_t i = prefix.size() - added.value_or(0); i < prefix.size(); ++i) {
          contents[path.pages[i]] = prefix.substr(0, i + 1);
        }
      } else if (action == 3) {
        cache.release(path, at_tick(now));
        plain.release(prefix, now);
        held.erase(chosen);
      }

      for (const auto& [pinned, word_held] : held) {
        ASSERT_EQ(pinned.pages.size(), word_held.size());
        for (std::size_t i = 0; i < word_held.size(); ++i)
          ASSERT_EQ(contents[pinned.pages[i]], word_held.substr(0, i + 1));
      }
      ASSERT_EQ(cache.stats().resident, plain.nodes.size());
      ASSERT_EQ(cache.stats().evicted, plain.evicted);
      ASSERT_EQ(cache.stats().pinned, std::ranges::count_if(plain.nodes, [](auto& n) { return n.second.pins > 0; }));
    }
  }
  EXPECT_GT(refusals, 0);
}

}  // namespace
}  // namespace ommat
