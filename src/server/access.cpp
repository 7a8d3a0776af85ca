#include "server/access.h"

#include <openssl/crypto.h>

#include "base/ascii.h"
#include "base/option.h"
#include "server/http/http_error.h"
#include "storage/address.h"

namespace ommat {
namespace {

std::string_view without_port(std::string_view host) {
  return host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':'));
}

}  // namespace

Caller authenticate(const Incoming& request, const std::vector<ApiKey>& keys) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view authorization = request.header("authorization");
  std::vector<std::string_view> given;
  if (ascii::lower(authorization.substr(0, kScheme.size())) == kScheme)
    given.push_back(authorization.substr(kScheme.size()));
  // A client may send both, with one of them meant for a proxy.
  if (request.headers.contains("x-api-key")) given.insert(given.begin(), request.header("x-api-key"));
  if (given.empty()) {
    throw HttpError(401, "invalid_api_key",
                    "the request has no API key; send the header 'Authorization: Bearer KEY' or 'x-api-key: KEY'");
  }
  const ApiKey* match = nullptr;
  for (const std::string_view text : given) {
    // Digests have one length, and all are compared in full, so the time taken tells nothing about any key.
    const Fingerprint digest = Hasher().add(as_bytes(ascii::trim(text))).fingerprint();
    for (const ApiKey& key : keys) {
      if (CRYPTO_memcmp(key.digest.data(), digest.data(), digest.size()) == 0) match = &key;
    }
  }
  if (match == nullptr) throw HttpError(401, "invalid_api_key", "the API key is not one of this server's; check it");
  return {match->name};
}

void refuse_foreign_origin(const Incoming& request) {
  // A page cannot set this header, and it stays true behind a proxy that rewrites Host.
  if (!request.headers.contains("origin") || request.header("sec-fetch-site") == "same-origin") return;
  const std::string origin = ascii::lower(request.header("origin"));
  const std::string host = ascii::lower(request.header("host"));
  if (origin == "http://" + host || origin == "https://" + host) return;
  throw HttpError(403, "foreign_origin", "a server without keys does not answer other sites' pages; give it [[keys]]");
}

void refuse_foreign_host(const Incoming& request) {
  const std::string host = ascii::lower(without_port(request.header("host")));
  if (host.empty() || host == "localhost" || host.ends_with(".localhost") || parse_address(host)) return;
  throw HttpError(
      403, "foreign_host",
      fmt::format("a server without keys answers only as localhost or by its address; give it [[keys]], or {}",
                  option::kNoAuth));
}

}  // namespace ommat
