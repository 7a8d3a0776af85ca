#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/request.h"
#include "server/openai/field.h"
#include "server/openai/shared_fields.h"

namespace ommat::openai {

// A content part that holds a picture, a video, audio or a file; nothing for any other type. `part` reads `field`.
std::optional<Part> read_media_part(const Field& field, Object& part, std::string_view type, Dialect dialect);

// A data: URL, or its base64 alone.
std::shared_ptr<const Bytes> read_inline_file(const Field& field);

// Gives the file of a data: URL. An http(s) one goes into `to_download` instead.
std::shared_ptr<const Bytes> read_media_url(const Field& url, std::string_view example_type, std::string& to_download);

// A picture or a video, whichever its content is.
Part read_data_url(const Field& url);

}  // namespace ommat::openai
