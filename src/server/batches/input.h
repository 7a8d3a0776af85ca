#pragma once

#include <stop_token>
#include <string>
#include <utility>

#include "base/byte_source.h"
#include "base/json.h"
#include "journal/item.h"

namespace ommat::batches {

inline constexpr std::size_t kMaxBatchRequests = 200'000;

// A batch's input file: JSON Lines, each with a custom_id and the body of one request.
class Input {
 public:
  Input(SharedSource file, std::string endpoint, std::uint64_t max_line_bytes)
      : file_(std::move(file)), endpoint_(std::move(endpoint)), max_line_bytes_(max_line_bytes) {}

  [[nodiscard]] const std::string& endpoint() const { return endpoint_; }

  // Visits an item for each valid line, whose id is its custom_id. Returns OpenAI's errors for the first of the others.
  Json scan(const ItemVisitor& visit, const std::stop_token& stop) const;

  [[nodiscard]] std::string body_of(const JobItem& item) const;

 private:
  [[nodiscard]] std::string custom_id_of(std::string_view line) const;

  SharedSource file_;
  std::string endpoint_;
  std::uint64_t max_line_bytes_;
};

}  // namespace ommat::batches
