// Prints, for each video, the frames that a model sees and then its prompt's tokens. An empty setting is the model's
// own.
//   video_prompt_tool MODEL PROMPT [VIDEO FPS MAX_FRAMES]...
#include <fmt/ranges.h>

#include "admission/tiling.h"
#include "base/file.h"
#include "hub/hub.h"

int main(int argc, char** argv) try {
  using namespace ommat;
  const std::vector<std::string> words(argv + 1, argv + argc);
  const PromptMaker maker(ModelFiles(resolve_model(words.at(0))), Precision::f32);
  for (std::size_t i = 2; i < words.size(); i += 3) {
    Video video{.name = words[i], .file = source_of(std::make_shared<const Bytes>(read_file(words[i], kGiB)))};
    if (!words.at(i + 1).empty()) video.frames.fps = std::stod(words[i + 1]);
    if (!words.at(i + 2).empty()) video.frames.max_frames = std::stoi(words[i + 2]);
    const Prompt prompt = maker.validate({.messages = {{"user", {video, words[1]}}}});
    fmt::println("{}\n{}", fmt::join(prompt.tiling->assets().front().frames, " "), fmt::join(prompt.tokens, " "));
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
