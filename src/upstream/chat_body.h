#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "base/request.h"
#include "upstream/vendor.h"

namespace ommat::upstream {

// Throws unless the request's schema and its tools' parameters are JSON.
void check_schemas(const Request& request);

// The fields of a streamed chat completion, apart from its messages. `max_tokens` stands in for the request's own.
Json chat_fields(const Request& request, Vendor vendor, std::string_view model, std::optional<std::size_t> max_tokens);

// Those of `fields` that this kind of server takes without a word, and does not obey.
std::vector<std::string> ignored_fields(const Json& fields, Vendor vendor);

// The whole body, once the media are rendered.
std::string chat_body(const Json& fields, const std::vector<Message>& messages, Vendor vendor);

}  // namespace ommat::upstream
