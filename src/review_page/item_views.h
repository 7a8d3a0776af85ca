#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stop_token>

#include "base/bytes.h"
#include "base/json_fwd.h"
#include "label/stored_job.h"

// What can be seen of an item: each of its pictures, and moments of each of its videos. It is only ever reached through
// its position in the journal, and decoded within the memory budget, so no file's own bytes are served.
namespace ommat {

enum class PictureSize { thumbnail, large };

// A JPEG of that view. Without one, of the first picture or the middle of the first video.
Bytes picture_of_item(const StoredLabelJob& job, std::int64_t position, std::optional<std::size_t> view,
                      PictureSize size, const std::stop_token& stop);

// The `question`, the number of `views`, and the `error` if the item failed or its media cannot be read.
Json details_of_item(const StoredLabelJob& job, std::int64_t position, std::size_t prompt, const std::stop_token& stop);

}  // namespace ommat
