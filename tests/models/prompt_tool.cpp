// Prints a prompt's tokens, then a digest of each tile: prompt_tool MODEL DETAIL SYSTEM PROMPT [PICTURE...]
#include <fmt/ranges.h>

#include "admission/prompt.h"
#include "storage/file.h"
#include "storage/hub.h"

int main(int argc, char** argv) try {
  using namespace ommat;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const Detail detail = detail_named(arguments.at(1)).value();
  Request request;
  if (!arguments.at(2).empty()) request.messages.push_back({"system", {arguments[2]}});
  std::vector<Part>& parts = request.messages.emplace_back(Message{"user"}).parts;
  for (std::size_t i = 4; i < arguments.size(); ++i) {
    parts.emplace_back(
        Picture{arguments[i], std::make_shared<Bytes>(read_file(arguments[i], kMaxPictureBytes)), detail});
  }
  parts.emplace_back(arguments.at(3));

  const PromptMaker maker(ModelFiles(resolve_model(arguments[0])), Precision::f32);
  Prompt prompt = maker.weigh(request);
  maker.load_tiles(prompt, request);
  std::vector<std::string> digests;
  digests.reserve(prompt.tiles.size());
  for (const Tile& tile : prompt.tiles)
    digests.push_back(Hasher().add(tile.pixels->front().pixels).hex().substr(0, 16));
  fmt::println("{}\n{}", fmt::join(prompt.tokens, " "), fmt::join(digests, " "));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
