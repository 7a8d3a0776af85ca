#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_fwd.h"
#include "review/review.h"
#include "review_page/background_work.h"
#include "server/http/exchange.h"

namespace ommat {

inline constexpr std::size_t kMaxItemsPerAction = 10'000;
inline constexpr std::size_t kMaxPhraseBytes = 1'000;

// What the page asks for. Only page.js calls these routes, so they may change with it.
class ReviewRoutes {
 public:
  static constexpr std::string_view kPicturePath = "/picture";

  ReviewRoutes(Review& review, bool embed);

  // On any thread. It throws instead of sending an error.
  void answer(const Incoming& request, Reply& reply);

 private:
  [[nodiscard]] Json answer_post(const Incoming& request);
  [[nodiscard]] Json summary(std::size_t prompt) const;
  [[nodiscard]] Json list(const Incoming& request, const std::stop_token& stop);
  [[nodiscard]] std::shared_ptr<const ItemOrder> search(std::size_t prompt, const std::string& phrase, bool is_new,
                                                        const std::stop_token& stop);
  [[nodiscard]] Json check(std::size_t prompt, const Json& body, bool is_audit);
  [[nodiscard]] Json undo(std::size_t prompt);
  [[nodiscard]] Json items_at(std::size_t prompt, const std::vector<std::int64_t>& positions) const;

  [[nodiscard]] std::size_t prompt_of(const Incoming& request) const;
  [[nodiscard]] std::int64_t position_in(const Json& given) const;

  Review& review_;
  // A page that was left open must not send its positions to the next review on this port.
  std::string session_;
  std::atomic<std::int64_t> own_actions_ = 0;  // the page cannot undo those of earlier sessions
  std::mutex action_mutex_;

  std::mutex search_mutex_;
  std::pair<std::size_t, std::string> searched_;
  std::shared_ptr<const ItemOrder> found_;

  BackgroundWork background_;
};

}  // namespace ommat
