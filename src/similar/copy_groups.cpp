#include "similar/copy_groups.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace ommat {
namespace {

// The candidates in both directions.
class CandidateGraph {
 public:
  explicit CandidateGraph(std::span<const NearPair> candidates) : links_(candidates.begin(), candidates.end()) {
    for (const NearPair& pair : candidates) links_.push_back({pair.found, pair.query});
    std::ranges::sort(links_);
  }

  [[nodiscard]] std::span<const NearPair> links() const { return links_; }

  // `start`, and the rows that can be reached from it through rows that `takes`. No row is offered twice.
  [[nodiscard]] RowGroup reach(std::uint32_t start, const std::function<bool(std::uint32_t)>& takes) const {
    RowGroup reached{start};
    std::set<std::uint32_t> offered{start};
    for (std::size_t next = 0; next < reached.size(); ++next) {
      for (const NearPair& link : std::ranges::equal_range(links_, reached[next], {}, &NearPair::query)) {
        if (offered.insert(link.found).second && takes(link.found)) reached.push_back(link.found);
      }
    }
    return reached;
  }

 private:
  std::vector<NearPair> links_;
};

std::vector<RowGroup> connected_rows(const CandidateGraph& graph) {
  std::vector<RowGroup> components;
  std::vector<bool> is_seen(graph.links().empty() ? 0 : graph.links().back().query + 1);
  for (const NearPair& link : graph.links()) {
    if (is_seen[link.query]) continue;
    components.push_back(graph.reach(link.query, [](std::uint32_t) { return true; }));
    for (const std::uint32_t row : components.back()) is_seen[row] = true;
  }
  return components;
}

}  // namespace

std::vector<RowGroup> group_copies(Compute& compute, std::span<const NearPair> candidates,
                                   const std::function<Quality(std::uint32_t)>& quality_of, const CopyTest& test_for) {
  const CandidateGraph graph(candidates);
  std::vector<RowGroup> components = connected_rows(graph);
  std::vector<std::vector<RowGroup>> found(components.size());
  compute.for_each(components.size(), [&](std::size_t task, Scratch&) {
    RowGroup& rows = components[task];
    std::ranges::sort(rows);
    std::ranges::stable_sort(rows, std::greater(), quality_of);
    std::set<std::uint32_t> unsettled(rows.begin(), rows.end());
    for (const std::uint32_t kept : rows) {
      if (unsettled.erase(kept) == 0 || unsettled.empty()) continue;
      const auto is_copy = test_for(kept);
      RowGroup group = graph.reach(kept, [&](std::uint32_t row) { return unsettled.contains(row) && is_copy(row); });
      for (const std::uint32_t row : group) unsettled.erase(row);
      std::sort(group.begin() + 1, group.end());
      if (group.size() > 1) found[task].push_back(std::move(group));
    }
  });
  std::vector<RowGroup> groups;
  for (const std::vector<RowGroup>& some : found) groups.insert(groups.end(), some.begin(), some.end());
  std::ranges::sort(groups);
  return groups;
}

std::vector<RowGroup> group_copies_across(Compute& compute, std::span<const NearPair> candidates,
                                          const CopyTest& test_for) {
  std::map<std::uint32_t, std::set<std::uint32_t>> by_kept;
  for (const NearPair& pair : candidates) by_kept[pair.found].insert(pair.query);
  std::vector<RowGroup> groups;
  groups.reserve(by_kept.size());
  for (const auto& [kept, rows] : by_kept) groups.push_back({kept});
  compute.for_each(groups.size(), [&](std::size_t task, Scratch&) {
    const std::uint32_t kept = groups[task].front();
    std::ranges::copy_if(by_kept.at(kept), std::back_inserter(groups[task]), test_for(kept));
  });
  std::erase_if(groups, [](const RowGroup& group) { return group.size() == 1; });
  return groups;
}

}  // namespace ommat
