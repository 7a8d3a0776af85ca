#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json_fwd.h"

namespace ommat {

// An object in one of a checkpoint's JSON files. A null counts as absent, and every error names the file and the key.
class Config {
 public:
  // No size in a config may be larger, so that products of a few of them cannot overflow.
  static constexpr std::size_t kMaxSize = 1 << 24;

  static Config read(const std::filesystem::path& file);
  // Empty if there is no such file.
  static Config read_if_present(const std::filesystem::path& file);

  [[nodiscard]] bool has(std::string_view key) const { return find(key) != nullptr; }
  // Null if the key is absent.
  [[nodiscard]] const Json* find(std::string_view key) const;
  // Empty if the key is absent.
  [[nodiscard]] Config section(std::string_view key) const;

  // Without a fallback, the key must be there.
  [[nodiscard]] std::size_t size(std::string_view key, std::optional<std::size_t> fallback = {}) const;
  // A size that may be 0.
  [[nodiscard]] std::size_t count(std::string_view key, std::size_t fallback) const;
  [[nodiscard]] double positive(std::string_view key, std::optional<double> fallback = {}) const;
  [[nodiscard]] std::string text(std::string_view key, const char* fallback = nullptr) const;
  [[nodiscard]] bool flag(std::string_view key, bool fallback) const;
  // One number or a list of them; empty if the key is absent.
  [[nodiscard]] std::vector<double> numbers(std::string_view key) const;
  // A list of strings; empty if the key is absent.
  [[nodiscard]] std::vector<std::string> texts(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> keys() const;

  // For a setting of which only one value works here, and is the default.
  void require(std::string_view key, const char* only) const;

  // "FILE: 'KEY' is VALUE, but WANTED".
  [[nodiscard]] Error wrong(std::string_view key, std::string_view wanted) const;

  [[nodiscard]] const Json& json() const { return *json_; }

 private:
  Config(std::shared_ptr<const Json> json, std::string file, std::string prefix)
      : json_(std::move(json)), file_(std::move(file)), prefix_(std::move(prefix)) {}

  std::shared_ptr<const Json> json_;
  std::string file_;
  std::string prefix_;
};

}  // namespace ommat
