#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lerobot/episode.h"
#include "lerobot/metadata.h"
#include "media/video/index.h"

namespace ommat {

struct EpisodeVideo {
  SharedIndex index;
  SharedSource file;
  SharedSource part;                 // of the file, which holds these frames
  std::vector<std::int64_t> frames;  // one a row, and at least one
  std::optional<DepthScale> depth;
};

std::unique_ptr<const CameraFrames> video_frames(EpisodeVideo video);

// `files` has a picture for each row, and at least one. `name` says in an error whose they are.
std::unique_ptr<const CameraFrames> picture_frames(std::vector<std::string> files, std::string name,
                                                   const std::optional<DepthScale>& depth);

}  // namespace ommat
