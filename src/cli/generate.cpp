#include "base/answer.h"
#include "base/completion_json.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "engine/engine.h"
#include "media/picture.h"
#include "media/png_writer.h"
#include "storage/fetch.h"
#include "storage/file.h"
#include "storage/hub.h"

namespace ommat {
namespace {

std::vector<Picture> read_pictures(const GenerateOptions& options, const std::stop_token& stop) {
  std::vector<Picture> pictures;
  for (const std::string& source : options.images) {
    auto file = std::make_shared<const Bytes>(fetch(source, kMaxPictureBytes, stop));
    const Picture& picture = pictures.emplace_back(Picture{source_name(source), std::move(file), options.detail});
    probe_picture(*picture.file, picture.name);
  }
  return pictures;
}

Request make_request(const GenerateOptions& options, const std::vector<Picture>& pictures) {
  Request request = options.request;
  if (options.system) request.messages.push_back({"system", {*options.system}});
  request.messages.push_back({"user", {pictures.begin(), pictures.end()}});
  request.messages.back().parts.emplace_back(options.prompt);
  return request;
}

// Whatever is wrong with the call should show before a long download, not after it.
ModelFiles find_model(const std::string& name, const std::vector<Picture>& pictures, const std::stop_token& stop) {
  DownloadBar bar;
  const auto check_call = [&](const std::filesystem::path& folder) {
    const ModelFiles known(folder);
    for (const Picture& picture : pictures) decode_picture(*picture.file, picture.name);
  };
  return ModelFiles(resolve_model(
      name, {.on_progress = [&](const DownloadProgress& p) { bar.update(p); }, .on_config = check_call, .stop = stop}));
}

void save_tiles(const Prompt& prompt, const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    throw bad_input("{}: cannot be made a folder ({}); give --save-inputs another", folder.string(), error.message());
  std::size_t number = 0;
  for (std::size_t i = 0; i < prompt.tiles.size(); ++i) {
    const Tile& tile = prompt.tiles[i];
    number = i > 0 && prompt.tiles[i - 1].picture == tile.picture ? number + 1 : 1;
    write_file(folder / fmt::format("picture-{:03}-tile-{:03}.png", tile.picture + 1, number),
               encode_png(*tile.pixels));
  }
}

Answer stream_answer(AnswerReader& reader, StatusLine& status) {
  bool line_is_open = false;
  try {
    Answer answer = reader.read([&](const Delta& delta) {
      status.clear();
      print_result(delta.text);
      line_is_open = true;
    });
    status.clear();
    print_result("\n");
    return answer;
  } catch (const Error&) {
    if (line_is_open) print_result("\n");
    throw;
  }
}

}  // namespace

void generate(const GenerateOptions& options, const std::stop_token& stop) {
  const std::vector<Picture> pictures = read_pictures(options, stop);
  const Request request = make_request(options, pictures);
  const ModelFiles files = find_model(options.model.name, pictures, stop);

  const PromptMaker maker(files, options.model.precision);
  Prompt prompt = maker.weigh(request);
  if (!request.max_tokens) prompt.max_tokens = std::min(prompt.max_tokens, kDefaultMaxTokens);
  maker.load_tiles(prompt, request, stop);
  if (options.save_inputs) save_tiles(prompt, *options.save_inputs);

  StatusLine status;
  const std::size_t tiles = prompt.tiles.size();
  status.show(tiles == 0 ? "reading..." : fmt::format("looking at {} tile{}...", tiles, tiles == 1 ? "" : "s"));
  const std::size_t max_tokens = prompt.max_tokens;
  const SchedulerLimits limits{.kv_tokens = prompt.tokens.size() + max_tokens};
  Engine engine(files, maker.format(), {options.model.precision, options.model.threads, limits}, stop);
  AnswerReader reader;
  engine.submit(request, std::move(prompt), reader.sink(), stop);

  if (options.json) {
    const Answer answer = reader.read();
    status.clear();
    print_result(to_text(completion_json(options.model.name, answer, request.top_logprobs.has_value())) + "\n");
  } else if (stream_answer(reader, status).end.reason == FinishReason::length && !request.max_tokens) {
    print_note(fmt::format("the answer was cut after {} tokens; --max-tokens sets another limit", max_tokens));
  }
}

}  // namespace ommat
