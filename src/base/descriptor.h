#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <stop_token>

#include "base/bytes.h"
#include "base/error.h"

namespace ommat {

// What an errno means to a user who wanted to read or to write `path`.
[[nodiscard]] Error read_error(const std::filesystem::path& path, int code);
[[nodiscard]] Error write_error(const std::filesystem::path& path, int code);

// An open file whose failures are Errors that name it.
class Descriptor {
 public:
  // Takes the flags of open(2). Errors name `shown_as`, which for a temporary file is the name that it will get.
  Descriptor(const std::filesystem::path& path, int flags, std::filesystem::path shown_as);
  Descriptor(const std::filesystem::path& path, int flags) : Descriptor(path, flags, path) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  [[nodiscard]] int number() const { return number_; }

  // Pipes and devices have none.
  [[nodiscard]] std::optional<std::uint64_t> size() const;

  // Returns 0 only at the end. Open a pipe with O_NONBLOCK, so that the wait for its writer happens here.
  [[nodiscard]] std::size_t read(std::span<std::uint8_t> buffer, const std::stop_token& stop) const;
  // Fills `buffer` unless the file ends first.
  [[nodiscard]] std::size_t read_at(std::uint64_t offset, std::span<std::uint8_t> buffer) const;
  void write(ByteView bytes) const;
  // Some file systems report a full disk only here.
  void sync() const;

 private:
  std::filesystem::path path_;
  int number_;
};

}  // namespace ommat
