#pragma once

#include <optional>
#include <string_view>

#include "base/request.h"
#include "server/openai/field.h"
#include "server/openai/shared_fields.h"

namespace ommat::openai {

// A content part that holds a picture, a video, audio or a file; nothing for any other type. `part` reads `field`.
std::optional<Part> read_media_part(const Field& field, Object& part, std::string_view type, Dialect dialect);

// A picture or a video, whichever its content is.
Part read_data_url(const Field& url);

}  // namespace ommat::openai
