#include "base/notice.h"

#include <utility>

namespace ommat {
namespace {

thread_local Notices* collected_notices = nullptr;

}  // namespace

void raise_notice(std::string_view text) {
  if (collected_notices != nullptr) collected_notices->emplace(text);
}

void raise_notices(const Notices& notices) {
  for (const std::string& text : notices) raise_notice(text);
}

NoticeCollector::NoticeCollector() : outer_(std::exchange(collected_notices, &notices_)) {}

NoticeCollector::~NoticeCollector() { collected_notices = outer_; }

Notices NoticeCollector::take() { return std::exchange(notices_, {}); }

}  // namespace ommat
