#pragma once

#include <optional>

#include "media/picture/codecs.h"

// The container that AVIF and HEIC share (ISO base media boxes).
namespace ommat {

std::optional<PictureFormat> sniff_heif(ByteView bytes);

// Refuses an oversized or truncated file with a message that says so; the libraries call both merely invalid.
void check_heif_boxes(const PictureFile& file);

// Refuses a file whose coded pictures have zeros that no encoder writes. Neither codec has a checksum.
void check_heif_for_zero_fill(const PictureFile& file);

}  // namespace ommat
