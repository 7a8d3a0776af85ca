#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "review/review.h"

namespace ommat {

inline constexpr int kReviewPort = 8010;

// Serves a review's page on loopback until `stop`. Without a port, it takes kReviewPort or else a free one. With
// `embed` it makes the missing embeddings meanwhile.
void serve_review(Review& review, std::optional<int> port, bool embed,
                  const std::function<void(const std::string& url)>& on_listening, const std::stop_token& stop);

}  // namespace ommat
