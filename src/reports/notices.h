#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/notice.h"
#include "journal/journal.h"

namespace ommat {

// Counts the items about which each notice was raised.
class NoticeTally {
 public:
  void add(const Notices& notices, std::string_view item);

  // One for each notice: "16-bit pictures were scaled to be seen (3 items, such as 'scan.png')".
  [[nodiscard]] std::vector<std::string> lines(std::string_view noun) const;

 private:
  struct Count {
    std::size_t items = 0;
    std::string first;
  };

  std::map<std::string, Count> counts_;
};

// Those of all the items that have a result, from whichever run or worker.
std::vector<std::string> notice_lines(const Journal& journal);

}  // namespace ommat
