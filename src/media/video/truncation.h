#pragma once

#include <span>
#include <string_view>

#include "base/byte_source.h"
#include "media/video/demuxer.h"
#include "media/video/index.h"

// FFmpeg takes a file that is cut short, or whose end is zeros, for a shorter video. These tell the difference.
namespace ommat {

// Throws if the container's own structure says that the file is longer.
void check_for_truncation(const ByteSource& source, ContainerKind container, std::string_view name);

// Whether the file ends as an unfinished download of the right length does.
bool ends_in_zeros(const ByteSource& source);

// In such an MP4, marks the packet in which the zeros begin: some codecs would make a picture of it.
void mark_start_of_zeros(const ByteSource& source, std::span<VideoPacket> packets);

}  // namespace ommat
