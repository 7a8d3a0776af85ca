#pragma once

#include <vector>

#include "server/config.h"
#include "server/gateway.h"

namespace ommat {

// Whose key the request has, as a bearer token or in x-api-key, or a 401.
Caller authenticate(const Incoming& request, const std::vector<ApiKey>& keys);

// A browser will send any page's requests to a server that wants no key. These two throw a 403 for them: when the page
// is of another origin, and when its host name was made to point at this machine (DNS rebinding).
void refuse_foreign_origin(const Incoming& request);
void refuse_foreign_host(const Incoming& request);

}  // namespace ommat
