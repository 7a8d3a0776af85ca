#pragma once

#include <optional>

#include "media/picture/codecs.h"

// The container that AVIF and HEIC share (ISO base media boxes).
namespace ommat {

std::optional<PictureFormat> sniff_heif(ByteView bytes);

// Refuses an oversized or truncated file in our own words; to the libraries both are merely invalid.
void check_heif_boxes(const PictureFile& file);

}  // namespace ommat
