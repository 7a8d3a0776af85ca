#include "reports/notices.h"

#include <fmt/format.h>

#include "reports/text.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxDistinctNotices = 100;

}  // namespace

void NoticeTally::add(const Notices& notices, std::string_view item) {
  for (const std::string& notice : notices) {
    if (counts_.size() == kMaxDistinctNotices && !counts_.contains(notice)) continue;
    if (Count& count = counts_[notice]; count.items++ == 0) count.first = item;
  }
}

std::vector<std::string> NoticeTally::lines(std::string_view noun) const {
  std::vector<std::string> lines;
  lines.reserve(counts_.size());
  for (const auto& [notice, count] : counts_) {
    lines.push_back(fmt::format("{} ({}{} {})", notice, count_of(count.items, noun),
                                count.items == 1 ? ":" : ", such as", in_quotes(count.first)));
  }
  return lines;
}

std::vector<std::string> notice_lines(const Journal& journal) {
  NoticeTally tally;
  journal.for_each_notice([&tally](const std::string& id, const Notices& notices) { tally.add(notices, id); });
  return tally.lines("item");
}

}  // namespace ommat
