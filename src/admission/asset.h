#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/request.h"
#include "media/deadline.h"
#include "media/planes.h"
#include "media/video/audio.h"

namespace ommat {

inline constexpr std::size_t kMaxRequestFrames = 2048;  // its pictures and the frames of its videos together

// One media part of a request, or one page of such a part, as its headers describe it.
struct Asset {
  enum class Kind { picture, dicom, video, audio, page };

  Kind kind = Kind::picture;
  Part part;  // of a page, a Picture with a document and that page alone
  std::string name;
  Detail detail = Detail::automatic;
  Clip clip;              // of a picture only the size, and the number of frames that a model can see
  double clip_start = 0;  // in seconds from the video's first frame
  AudioInfo sound;
  bool continues_part = false;       // a further page of the same part as the asset before it
  std::vector<std::int64_t> frames;  // those to decode, never decreasing; a video's are the backend's choice

  // Upper bounds. A backend adds its own buffers to the first, and sets the second.
  std::uint64_t working_bytes = 0;  // while it is being decoded
  std::uint64_t kept_bytes = 0;     // what decoding leaves behind
};

// The request's media in order. Throws if a header is broken, or DICOM frames or pages take the pictures past
// kMaxPictures.
std::vector<Asset> probe_media(const Request& request);

// Throws if they have more than kMaxRequestFrames to decode.
void check_frame_count(std::span<const Asset> assets);

// Passes on each of the asset's `frames` in turn, at full size. Returns a page's text layer.
std::string decode_frames(const Asset& asset, const std::function<void(Image)>& on_frame, const Deadline& deadline);

// The part for a file of any kind. A DICOM file with `max_frames` becomes a Video, since only that has a FrameChoice.
Part file_part(std::string name, SharedSource source, Detail detail, const FrameChoice& frames);

// What resizing holds beside the picture itself, when it goes to at most so many pixels.
std::uint64_t resize_bytes(Size picture, std::uint64_t resized_pixels);

}  // namespace ommat
