#include "models/idefics3_video.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "base/frame_spacing.h"
#include "models/pixels.h"

namespace ommat {
namespace {

constexpr std::string_view kSmolVlmVideoTemplate =
    "<|im_start|>{% for turn in messages %}"
    "{{ turn.role | capitalize }}{{ ':' if turn.content[0].type == 'image' else ': ' }}"
    "{% for part in turn.content %}{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}"
    "<end_of_utterance>\n{% endfor %}Assistant:";

// As the num2words package spells a count below 2000: "one hundred and twenty-one".
std::string count_in_words(std::size_t count) {
  constexpr std::array kSmall{"zero",     "one",     "two",     "three",     "four",     "five",    "six",
                              "seven",    "eight",   "nine",    "ten",       "eleven",   "twelve",  "thirteen",
                              "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"};
  constexpr std::array kTens{"twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"};
  if (count < 20) return kSmall.at(count);
  if (count < 100) return kTens.at(count / 10 - 2) + (count % 10 == 0 ? "" : "-" + count_in_words(count % 10));
  const std::size_t unit = count < 1000 ? 100 : 1000;
  const std::size_t rest = count % unit;
  const std::string words = count_in_words(count / unit) + (unit == 100 ? " hundred" : " thousand");
  return rest == 0 ? words : words + (rest < 100 ? " and " : ", ") + count_in_words(rest);
}

// As Python prints a timedelta.
std::string duration_as_clock(double duration) {
  const auto seconds = static_cast<std::int64_t>(duration);
  const std::int64_t days = seconds / 86'400;
  const std::string clock = fmt::format("{}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
  return days == 0 ? clock : fmt::format("{} day{}, {}", days, days == 1 ? "" : "s", clock);
}

// The doubles round as they do in the oracle, which multiplies the limit by the rate where one would divide.
std::vector<std::int64_t> smolvlm_frames(const Clip& clip, double fps, int max_frames) {
  const auto count = static_cast<int>(std::clamp<double>(std::nearbyint(fps * clip.seconds), 1, max_frames));
  std::int64_t first = 0;
  std::int64_t last = clip.frames - 1;
  if (clip.seconds - 2 > max_frames * fps) {
    const auto from = static_cast<std::int64_t>(clip.fps);
    const auto to = std::min(last, static_cast<std::int64_t>(static_cast<double>(clip.frames) - clip.fps));
    if (from < to) {
      first = from;
      last = to;
    }
  }
  std::vector<std::int64_t> frames = spread_frames(last - first + 1, count, Spacing::truncated, first);
  frames.erase(std::ranges::unique(frames).begin(), frames.end());
  return frames;
}

}  // namespace

SmolVlmVideo::SmolVlmVideo(const ModelFiles& files) : has_own_template_(files.config.text("model_type") == "smolvlm") {
  const Config settings = video_settings(files);
  const Config sampling = settings.section("video_sampling");
  fps_ = sampling.positive("fps", settings.positive("fps", fps_));
  const std::size_t frames = sampling.size("max_frames", settings.size("num_frames", max_frames_));
  max_frames_ = static_cast<int>(std::min<std::size_t>(frames, kMaxVideoFrames));
}

VideoLayout SmolVlmVideo::lay_out(const Clip& clip, const FrameChoice& choice, const MediaLayout& frame,
                                  Size frame_size) const {
  const int max_frames = std::clamp(choice.max_frames.value_or(max_frames_), 1, kMaxVideoFrames);
  VideoLayout layout{.frames = smolvlm_frames(clip, choice.fps.value_or(fps_), max_frames), .frame_size = frame_size};
  std::string& markup = layout.media.markup;
  markup = fmt::format("You are provided the following series of {} frames from a {} [H:MM:SS] video.\n",
                       count_in_words(layout.frames.size()), duration_as_clock(clip.seconds));
  for (const std::int64_t index : layout.frames) {
    const auto second = static_cast<std::int64_t>(static_cast<double>(index) / clip.fps);
    markup += fmt::format("\nFrame from {:02}:{:02}:{}", second / 60, second % 60, frame.markup);
  }
  markup += "\n\n";
  layout.media.tiles.assign(layout.frames.size(), frame.tiles.front());
  return layout;
}

std::optional<std::string_view> SmolVlmVideo::chat_template() const {
  return has_own_template_ ? std::optional(kSmolVlmVideoTemplate) : std::nullopt;
}

}  // namespace ommat
