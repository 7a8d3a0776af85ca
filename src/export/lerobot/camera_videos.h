#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "lerobot/episode_reader.h"
#include "lerobot/frame_match.h"
#include "media/video/mp4_writer.h"

namespace ommat {

// Writes the video files of one camera, in which each row of an episode has the frame after the last row's. Frames are
// copied unless that would take along some of an episode that is left out; then the episode is encoded again.
class CameraVideos {
 public:
  struct Place {
    FileNumber file;
    std::int64_t first_frame = 0;
  };

  CameraVideos(const EpisodeReader& reader, std::size_t camera, std::filesystem::path folder, std::stop_token stop);

  // Adds the first of the episodes at `positions`. The others are those that will follow.
  Place add(std::span<const std::size_t> positions, const VideoPlan& plan, std::span<const double> timestamps);
  void finish();

  [[nodiscard]] const std::string& codec() const { return codec_; }  // of the first file
  [[nodiscard]] std::int64_t encoded_episodes() const { return encoded_episodes_; }

 private:
  // The frames that were copied last, which may reach into episodes still to come.
  struct Copied {
    std::string path;
    FrameRange frames;
    std::int64_t at = 0;  // in the open file
  };

  [[nodiscard]] FrameMatcher matcher_of(std::size_t position, const VideoPlan& plan) const;
  [[nodiscard]] std::optional<std::int64_t> separable_end(std::span<const std::size_t> positions, const VideoPlan& plan,
                                                          FrameRange frames) const;
  bool try_copying(std::span<const std::size_t> positions, const VideoPlan& plan, FrameRange window);
  std::int64_t encode(const VideoPlan& plan, std::span<const std::int64_t> frames);
  [[nodiscard]] bool has_room() const;
  void start_file();

  const EpisodeReader& reader_;
  std::size_t camera_;
  std::filesystem::path folder_;
  std::stop_token stop_;
  std::optional<Mp4Writer> file_;
  std::int64_t files_ = 0;
  Copied copied_;
  std::string codec_;
  std::int64_t encoded_episodes_ = 0;
};

}  // namespace ommat
