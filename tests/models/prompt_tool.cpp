// Prints a prompt's tokens, then a digest of each frame of each tile: prompt_tool MODEL DETAIL KIND=VALUE...
// `role` starts a message, to which `text`, `picture` and `video` add a part. `max-pixels` is as the option.
#include <fmt/ranges.h>

#include "admission/prompt.h"
#include "base/file.h"
#include "hub/hub.h"

int main(int argc, char** argv) try {
  using namespace ommat;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const Detail detail = detail_named(arguments.at(1)).value();
  Request request;
  ModelTuning tuning;
  for (const std::string& argument : std::span(arguments).subspan(2)) {
    const std::string kind = argument.substr(0, argument.find('='));
    const std::string value = argument.substr(kind.size() + 1);
    const auto file = [&] { return std::make_shared<const Bytes>(read_file(value, kMaxPictureBytes)); };
    const auto add = [&](Part part) {
      request.messages.at(request.messages.size() - 1).parts.push_back(std::move(part));
    };
    if (kind == "max-pixels") tuning.max_pixels = std::stoul(value);
    if (kind == "role") request.messages.push_back({value});
    if (kind == "text") add(value);
    if (kind == "picture") add(Picture{value, file(), detail});
    if (kind == "video") add(Video{value, source_of(file()), detail});
  }

  const PromptMaker maker(ModelFiles(resolve_model(arguments[0]), tuning), Precision::f32);
  Prompt prompt = maker.validate(request);
  maker.load_tiles(prompt, request);
  std::vector<std::string> digests;
  for (const Tile& tile : prompt.tiles) {
    for (const Image& frame : *tile.pixels) digests.push_back(Hasher().add(frame.pixels).hex().substr(0, 16));
  }
  fmt::println("{}\n{}", fmt::join(prompt.tokens, " "), fmt::join(digests, " "));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
