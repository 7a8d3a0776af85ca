// Drives the readers of video and DICOM for pytest. Pixels go to standard output after one line of text; a refusal is
// exit code 2.
//   media_tool kind FILE...                  prints each file's kind, and the type of its part or why it has none
//   media_tool index FILE                    prints the bytes that were read, then each frame's time and keyframe
//   media_tool decode FILE FORM WIDTH HEIGHT exact|ahead FRAMES...    a call for each list of frames, such as 0,4,5
//   media_tool clip FILE START END FRAMES    prints the clip; then the frames, and last the bytes that were read
//   media_tool shown FILE                    prints each frame's size, time and pixels; then the notices
//   media_tool frames FILE [FRAMES [late]]   prints a picture's size and count of frames; then those, or all, frames
//   media_tool memory FILE                   prints the bytes that decoding is said to take, and those that it took
//   media_tool host FILE                     prints whether FFmpeg kept its log level, and allows a large block
//   media_tool guards FILE                   prints what a stop, a deadline and a failing source each bring about

extern "C" {
#include <libavutil/log.h>
#include <libavutil/mem.h>
}

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <fstream>
#include <numeric>
#include <sstream>
#include <string>

#include "media/part.h"
#include "media/picture/picture.h"
#include "media/video/decoder.h"
#include "media/video/video.h"

namespace ommat {
namespace {

using Words = std::vector<std::string>;

// Counts what is read, and can pretend to hold only some ranges.
struct WatchedFile final : ByteSource {
  explicit WatchedFile(const std::string& path) {
    std::ostringstream all;
    all << std::ifstream(path, std::ios::binary).rdbuf();
    content = std::move(all).str();
  }

  [[nodiscard]] std::uint64_t size() const override { return content.size(); }

  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override {
    const auto holds = [&](ByteRange range) { return offset >= range.offset && offset + into.size() <= range.end(); };
    if (std::ranges::none_of(held, holds) || !holds({0, size()})) throw failure("the source broke");
    std::ranges::copy(as_bytes(content).subspan(offset, into.size()), into.begin());
    bytes_read += into.size();
  }

  std::string content;
  std::vector<ByteRange> held{{0, UINT64_MAX}};
  mutable std::atomic<std::uint64_t> bytes_read = 0;
};

std::vector<std::int64_t> frames_in(const std::string& list) {
  std::vector<std::int64_t> frames;
  std::istringstream words(list);
  for (std::string word; std::getline(words, word, ',');) frames.push_back(std::stoll(word));
  return frames;
}

template <typename T>
void put(const std::vector<T>& values) {
  std::fwrite(values.data(), sizeof(T), values.size(), stdout);
}

void print_kind(const std::string& path) {
  constexpr std::array kKinds{"picture", "dicom", "video", "audio", "pdf", "unknown"};
  constexpr std::array kParts{"text", "Picture", "Pixels", "Video", "Audio"};
  const auto file = std::make_shared<WatchedFile>(path);
  fmt::print("{}\t", kKinds.at(static_cast<std::size_t>(sniff_media(*file))));
  try {
    fmt::println("{}", kParts.at(media_part("file", file).index()));
  } catch (const Error& error) {
    fmt::println("{}", error.what());
  }
}

void print_index(const WatchedFile& file) {
  const SharedIndex index = index_video(file, "file");
  fmt::println("{}", file.bytes_read.load());
  for (std::int64_t frame = 0; frame < index->frames(); ++frame) {
    fmt::println("{} {} {}", index->time(frame), index->keyframe_of(frame), index->nearest(index->time(frame) + 0.001));
  }
}

void print_frames(WatchedFile& file, const Words& words) {
  const SharedIndex index = index_video(file, "file");
  const std::string& form = words.at(2);
  Size size{std::stoi(words.at(3)), std::stoi(words.at(4))};
  if (size.width == 0) size = index->track().size;
  const bool is_exact = words.at(5) == "exact";
  VideoDecoder decoder(is_exact ? VideoDecoder::Reading::exact : VideoDecoder::Reading::ahead);
  std::vector<std::unique_ptr<const VideoFrame>> kept;
  for (const std::string& list : std::span(words).subspan(6)) {
    const std::vector<std::int64_t> frames = frames_in(list);
    if (is_exact && index->track().is_addressable) file.held = index->ranges(frames);
    decoder.decode(index, file, frames, [&](std::size_t, const VideoFrame& frame) { kept.push_back(frame.keep()); });
  }
  fmt::println("{} {} {}", size.width, size.height, decoder.packets_decoded());
  decoder = VideoDecoder();
  const std::size_t pixels = static_cast<std::size_t>(size.width) * static_cast<std::size_t>(size.height);
  for (const auto& frame : kept) {
    if (form == "grey") {
      std::vector<std::uint16_t> samples(pixels);
      frame->write_grey(samples, size);
      put(samples);
    } else {
      Bytes rgb(3 * pixels);
      frame->write_rgb(rgb, form == "planar" ? PixelOrder::planar : PixelOrder::interleaved, size);
      put(rgb);
    }
  }
}

void print_clip(const std::shared_ptr<WatchedFile>& file, const Words& words) {
  const auto bound = [](const std::string& word) {
    return word.empty() ? std::nullopt : std::optional(std::stod(word));
  };
  const VideoClip video(file, "file", {.start = bound(words.at(2)), .end = bound(words.at(3))});
  const Clip& clip = video.clip();
  fmt::println("{} {} {} {} {} {}", clip.size.width, clip.size.height, clip.frames, clip.fps, clip.seconds,
               video.working_bytes());
  video.decode(frames_in(words.at(4)), [](std::size_t, const Image& frame) { put(frame.pixels); });
  fmt::print("{:20}", file->bytes_read.load());
}

void print_shown(const WatchedFile& file) {
  NoticeCollector notices;
  const SharedIndex index = inspect_video(file, "file");
  raise_notices(index->track().notices);
  VideoDecoder decoder(VideoDecoder::Reading::ahead);
  for (std::int64_t frame = 0; frame < index->frames(); ++frame) {
    decoder.decode(index, file, std::array{frame}, [&](std::size_t, const VideoFrame& decoded) {
      const Image image = decoded.image();
      fmt::println("{} {} {}", image.size.width, image.size.height, index->time(frame) - index->time(0));
      put(image.pixels);
    });
  }
  for (const std::string& notice : notices.take()) fmt::println("{}", notice);
}

void print_picture(const WatchedFile& file, const Words& words) {
  const PictureInfo info = probe_picture(as_bytes(file.content), "file");
  std::vector<std::int64_t> frames(static_cast<std::size_t>(info.shown_frames()));
  std::iota(frames.begin(), frames.end(), 0);
  if (words.size() > 2) frames = frames_in(words[2]);
  fmt::println("{} {} {}", info.size.width, info.size.height, frames.size());
  const Deadline deadline{.at = words.size() > 3 ? Clock::now() : Instant::max()};
  decode_picture_frames(
      as_bytes(file.content), "file", frames, [](const Image& frame) { put(frame.pixels); }, deadline);
}

std::uint64_t status_bytes(std::string_view key) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != key) continue;
  status >> word;
  return std::stoull(word) * kKiB;
}

void print_memory(const std::shared_ptr<WatchedFile>& file) {
  const bool is_video = sniff_media(*file) == MediaKind::video;
  std::uint64_t said = is_video ? 0 : probe_picture(as_bytes(file->content), "file").working_bytes;
  std::ofstream("/proc/self/clear_refs") << 5;  // forgets the peak so far
  const std::uint64_t before = status_bytes("VmRSS:") - status_bytes("RssFile:");
  if (is_video) {
    const VideoClip video(file, "file", {});
    said = video.working_bytes();
    video.decode(std::array{video.clip().frames - 1}, [](std::size_t, const Image&) {});
  } else {
    decode_picture(as_bytes(file->content), "file");
  }
  fmt::println("{} {}", said, status_bytes("VmHWM:") - status_bytes("RssFile:") - before);
}

void print_guards(const std::shared_ptr<WatchedFile>& file) {
  const VideoClip video(file, "file", {});
  const auto attempt = [&](const Deadline& deadline) {
    for (const bool probes : {true, false}) {
      try {
        if (probes) std::ignore = VideoClip(file, "file", {}, deadline);
        if (!probes) video.decode(frames_in("0"), [](std::size_t, const Image&) {}, deadline);
      } catch (const Error& error) {
        fmt::println("{} {}", static_cast<int>(error.fault()), error.what());
      }
    }
  };
  std::stop_source stop;
  stop.request_stop();
  attempt({.stop = stop.get_token()});
  attempt({.at = Clock::now()});
  file->held = {{0, 32 * kKiB}};  // the header's first read succeeds, and a later one fails inside FFmpeg
  attempt({});
}

// What another user of FFmpeg in this process finds after a video has been read.
void print_host_settings(const SharedSource& file) {
  av_log_set_level(AV_LOG_WARNING);
  VideoClip(file, "file", {}).decode(std::array{std::int64_t{0}}, [](std::size_t, const Image&) {});
  void* block = av_malloc(300 * kMiB);
  fmt::print("{} {}", av_log_get_level() == AV_LOG_WARNING, block != nullptr);
  av_free(block);
}

}  // namespace
}  // namespace ommat

int main(int argc, char** argv) try {
  using namespace ommat;
  const Words words(argv + 1, argv + argc);
  const auto file = std::make_shared<WatchedFile>(words.at(1));
  if (words[0] == "kind") std::ranges::for_each(std::span(words).subspan(1), print_kind);
  if (words[0] == "index") print_index(*file);
  if (words[0] == "decode") print_frames(*file, words);
  if (words[0] == "clip") print_clip(file, words);
  if (words[0] == "shown") print_shown(*file);
  if (words[0] == "host") print_host_settings(file);
  if (words[0] == "frames") print_picture(*file, words);
  if (words[0] == "memory") print_memory(file);
  if (words[0] == "guards") print_guards(file);
} catch (const std::exception& thrown) {
  std::fputs(thrown.what(), stderr);
  return ommat::as_error(thrown).fault() == ommat::Fault::bad_input ? 2 : 1;
}
