#include "base/hash.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <random>

#include "base/error.h"

namespace ommat {
namespace {

void check(int status) {
  if (status != 1) throw failure("OpenSSL cannot compute a hash; check its configuration (OPENSSL_CONF)");
}

}  // namespace

Hasher::Hasher(Algorithm algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_) throw std::bad_alloc();
  check(EVP_DigestInit_ex(context_.get(), algorithm == Algorithm::sha1 ? EVP_sha1() : EVP_sha256(), nullptr));
}

Hasher& Hasher::add(ByteView bytes) {
  check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
  return *this;
}

Hasher& Hasher::add_number(std::uint64_t number) {
  std::array<std::uint8_t, 8> little_endian{};
  for (std::size_t i = 0; i < little_endian.size(); ++i) little_endian[i] = (number >> (8 * i)) & 0xFF;
  return add(little_endian);
}

Hasher& Hasher::add_field(std::string_view text) { return add_number(text.size()).add(as_bytes(text)); }

Fingerprint Hasher::fingerprint() {
  Fingerprint digest{};
  check(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr));
  return digest;
}

std::string Hasher::hex() {
  const auto size = static_cast<std::size_t>(EVP_MD_CTX_get_size(context_.get()));
  const Fingerprint digest = fingerprint();
  return to_hex(ByteView(digest).first(size));
}

std::string to_hex(ByteView bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

std::string random_hex(std::size_t digits) {
  std::random_device entropy;
  std::string text;
  while (text.size() < digits) text += fmt::format("{:08x}", entropy());
  return text.substr(0, digits);
}

}  // namespace ommat
