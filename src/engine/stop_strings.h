#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ommat {

// Passes text on until a stop string is complete. The result is the same however the text was cut.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> strings) : strings_(std::move(strings)) {}

  // Holds back what may yet become a stop string.
  std::string push(std::string_view text);
  std::string flush() { return std::exchange(held_, {}); }

  [[nodiscard]] bool stopped() const { return stopped_; }

 private:
  std::vector<std::string> strings_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace ommat
