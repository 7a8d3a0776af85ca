#pragma once

#include <set>
#include <string>
#include <string_view>

// Tells users what was skipped, scaled or assumed while an item was read, though nothing is wrong. A job keeps an
// item's notices with its result, and shows each once, with a count and an example:
// "16-bit pictures were scaled to be seen (3 items, such as scan.png)".
namespace ommat {

using Notices = std::set<std::string, std::less<>>;

// Hands `text` to this thread's NoticeCollector, if it has one. Equal texts are counted together, so give a fixed
// clause in the plural, on one line, without a file's name, a count or a full stop.
void raise_notice(std::string_view text);

// For notices that were collected on another thread, or kept in a cache.
void raise_notices(const Notices& notices);

// Takes the notices that its thread raises while it lives. Of nested collectors, only the innermost gets them.
class NoticeCollector {
 public:
  NoticeCollector();
  ~NoticeCollector();
  NoticeCollector(const NoticeCollector&) = delete;
  NoticeCollector& operator=(const NoticeCollector&) = delete;

  // Those since the last call.
  [[nodiscard]] Notices take();

 private:
  Notices notices_;
  Notices* outer_;
};

}  // namespace ommat
