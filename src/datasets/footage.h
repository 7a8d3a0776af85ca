#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "datasets/episode.h"
#include "datasets/metadata.h"
#include "media/video_index.h"

namespace ommat {

struct VideoShots {
  SharedIndex index;
  SharedSource file;
  SharedSource part;                 // of the file, which holds these frames
  std::vector<std::int64_t> frames;  // one a row, and at least one
  std::optional<DepthScale> depth;
};

std::unique_ptr<const Footage> video_footage(VideoShots shots);

// `files` has a picture for each row, and at least one. `name` says in an error whose they are.
std::unique_ptr<const Footage> picture_footage(std::vector<std::string> files, std::string name);

}  // namespace ommat
