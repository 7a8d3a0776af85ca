#pragma once

#include <string>
#include <string_view>

#include "storage/http.h"

namespace ommat::s3 {

struct Settings {
  S3Signer signer;       // Without a key, requests are anonymous.
  std::string endpoint;  // Empty for Amazon's own.

  // From the AWS_* variables and the profile files, as the AWS command line reads them. No service is asked.
  static Settings load();

  [[nodiscard]] std::string url_of(std::string_view bucket) const;
};

// It becomes part of a host's name.
bool is_region(std::string_view text);

}  // namespace ommat::s3
