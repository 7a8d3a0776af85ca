#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "review/review.h"

namespace ommat {

inline constexpr int kReviewPort = 8010;

// Serves a review's page on loopback.
class ReviewServer {
 public:
  // Binds the port; without one, kReviewPort or else a free one.
  ReviewServer(Review& review, std::optional<int> port);
  ~ReviewServer();

  [[nodiscard]] std::string url() const;

  // Until `stop`. With `embed` it makes the missing embeddings meanwhile.
  void run(bool embed, const std::stop_token& stop);

 private:
  struct Transport;

  Review& review_;
  std::unique_ptr<Transport> transport_;
};

}  // namespace ommat
