#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>

#include "base/bytes.h"

struct evp_md_ctx_st;

namespace ommat {

// A SHA-256 digest.
using Fingerprint = std::array<std::uint8_t, 32>;

struct FingerprintHash {
  std::size_t operator()(const Fingerprint& fingerprint) const {
    std::size_t value = 0;
    std::memcpy(&value, fingerprint.data(), sizeof value);
    return value;
  }
};

class Hasher {
 public:
  // SHA-1 is here only because the Hub names small files by their git object id.
  enum class Algorithm { sha256, sha1 };

  explicit Hasher(Algorithm algorithm = Algorithm::sha256);

  Hasher& add(ByteView bytes);
  // These two add a value that cannot be confused with its neighbours.
  Hasher& add_number(std::uint64_t number);
  Hasher& add_field(std::string_view text);

  // Either ends the hash.
  [[nodiscard]] Fingerprint fingerprint();
  [[nodiscard]] std::string hex();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string to_hex(ByteView bytes);

// Hexadecimal digits that cannot be guessed.
std::string random_hex(std::size_t digits);

}  // namespace ommat
