#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "storage/http.h"

namespace ommat::s3 {

struct Settings {
  S3Signer signer;                        // Without a key, requests are anonymous.
  std::string endpoint;                   // Empty for Amazon's own.
  std::optional<bool> is_virtual_hosted;  // The bucket is part of the host's name. By default, only Amazon's is.
  std::string ca_bundle;

  // From the AWS_* variables and the profile files, as the AWS command line reads them. This asks no service, but a
  // program that the profile's keys come from may.
  static Settings load(const std::stop_token& stop = {});

  [[nodiscard]] std::string url_of(std::string_view bucket) const;
};

// It becomes part of a host's name.
bool is_region(std::string_view text);

}  // namespace ommat::s3
