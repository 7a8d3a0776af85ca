#pragma once

#include <stop_token>
#include <string>

#include "storage/http.h"

namespace ommat::s3 {

// The keys that a shell command prints, in the format of AWS's credential_process. It is run again only once they are
// about to expire. An error starts with `what` and ends with `advice`. The region is left empty.
S3Signer keys_from_process(const std::string& command, const std::string& what, const std::string& advice,
                           const std::stop_token& stop);

}  // namespace ommat::s3
