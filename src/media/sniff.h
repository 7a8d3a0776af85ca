#pragma once

#include <optional>
#include <string_view>

#include "base/error.h"
#include "media/part.h"
#include "media/picture/picture.h"

namespace ommat {

inline constexpr std::uint64_t kSniffedBytes = 4 * kKiB;

// A file that ends within a signature counts as that format, so that it is called truncated.
std::optional<PictureFormat> sniff_picture(ByteView bytes);

// What the first bytes alone suggest.
MediaKind apparent_kind(ByteView bytes);
// Whether they start a container whose header must be read to tell video from sound.
bool holds_streams(ByteView bytes);
// Whether they start video or sound in a container that is supported.
bool is_demuxable(ByteView bytes);
bool starts_transport_stream(ByteView bytes);

// "NAME: this is text; give WANTED".
Error wrong_kind_of_file(ByteView bytes, std::string_view name, std::string_view wanted);

}  // namespace ommat
