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

  [[nodiscard]] bool stopped() const { return !match_.empty(); }
  // The string that stopped it, if one has.
  [[nodiscard]] const std::string& match() const { return match_; }

 private:
  std::vector<std::string> strings_;
  std::string held_;
  std::string match_;
};

}  // namespace ommat
