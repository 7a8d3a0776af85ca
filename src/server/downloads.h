#pragma once

#include <stop_token>
#include <vector>

#include "base/request.h"
#include "base/time.h"
#include "server/http/byte_budget.h"
#include "storage/address.h"

namespace ommat {

inline constexpr std::size_t kMaxMediaUrlBytes = 8 * kKiB;

struct DownloadLimits {
  std::vector<Subnet> allowed;  // besides the public internet
  std::size_t at_once = 16;     // requests
  // The rest are for all of one request's URLs together.
  std::size_t max_urls = 32;
  std::uint64_t max_bytes = 64 * kMiB;
  Duration timeout = std::chrono::seconds(30);
};

// The request's pictures and videos that are still to be downloaded. Throws if there are too many, or one is not http
// or https.
std::vector<Part*> media_to_download(Request& request, const DownloadLimits& limits);

// Fills each one's file from its URL, which is untrusted.
void download(const std::vector<Part*>& media, const DownloadLimits& limits, ByteBudget::Lease& memory,
              const std::stop_token& stop);

}  // namespace ommat
