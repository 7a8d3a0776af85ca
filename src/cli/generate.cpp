#include "base/answer.h"
#include "base/completion_json.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/terminal.h"

#include "media/picture.h"
#include "media/png_writer.h"
#include "storage/fetch.h"
#include "storage/file.h"

namespace ommat {
namespace {

struct GenerateOptions {
  ModelOptions model;
  AskOptions ask;
  std::string prompt;
  std::vector<std::string> images;
  bool json = false;
  std::optional<std::filesystem::path> save_inputs;
};

std::vector<Picture> read_pictures(const GenerateOptions& options, const std::stop_token& stop) {
  std::vector<Picture> pictures;
  for (const std::string& source : options.images) {
    auto file = std::make_shared<const Bytes>(fetch(source, kMaxPictureBytes, stop));
    const Picture& picture = pictures.emplace_back(Picture{source_name(source), std::move(file), options.ask.detail});
    probe_picture(*picture.file, picture.name);
  }
  return pictures;
}

Request make_request(const GenerateOptions& options, const std::vector<Picture>& pictures) {
  Request request = options.ask.make_request();
  request.messages.push_back({"user", {pictures.begin(), pictures.end()}});
  request.messages.back().parts.emplace_back(options.prompt);
  return request;
}

// Counts a request's tiles, and writes them into a folder if there is one.
class TileWatcher {
 public:
  explicit TileWatcher(std::optional<std::filesystem::path> folder) : folder_(std::move(folder)) {
    std::error_code error;
    if (folder_) std::filesystem::create_directories(*folder_, error);
    if (error)
      throw bad_input("{}: cannot be made a folder ({}); give --save-inputs another", folder_->string(),
                      error.message());
  }

  void see(std::size_t picture, const Image& tile) {
    ++tiles_;
    const std::size_t number = ++tiles_of_[picture];
    if (folder_)
      write_file(*folder_ / fmt::format("picture-{:03}-tile-{:03}.png", picture + 1, number), encode_png(tile));
  }

  [[nodiscard]] std::string status() const {
    return tiles_ == 0 ? "reading..." : fmt::format("looking at {} tile{}...", tiles_, tiles_ == 1 ? "" : "s");
  }

 private:
  std::optional<std::filesystem::path> folder_;
  std::map<std::size_t, std::size_t> tiles_of_;
  std::size_t tiles_ = 0;
};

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

int generate(const GenerateOptions& options, const std::stop_token& stop) {
  const std::vector<Picture> pictures = read_pictures(options, stop);
  Request request = make_request(options, pictures);
  TileWatcher tiles(options.save_inputs);
  request.on_tile = [&](std::size_t picture, const Image& tile) { tiles.see(picture, tile); };

  // A damaged picture should show before a long download, not after it.
  const auto check_pictures = [&] {
    for (const Picture& picture : pictures) decode_picture(*picture.file, picture.name);
  };
  const std::unique_ptr<Backend> backend = open_with_progress(options.model, {.before_download = check_pictures}, stop);
  const std::unique_ptr<Ticket> ticket = backend->weigh(request);
  ticket->load(stop);

  StatusLine status;
  status.show(tiles.status());
  const std::size_t max_tokens = std::min(ticket->max_tokens(), request.max_tokens.value_or(kDefaultMaxTokens));
  AnswerReader reader;
  ticket->start(max_tokens, reader.sink(), stop);

  if (options.json) {
    const Answer answer = reader.read();
    status.clear();
    print_result(to_text(completion_json(backend->model_name(), answer, request.top_logprobs.has_value(),
                                         request.answer_choices)) +
                 "\n");
  } else if (stream_answer(reader, status).choices.front().reason == FinishReason::length && !request.max_tokens) {
    print_note(fmt::format("the answer was cut after {} tokens; --max-tokens sets another limit", max_tokens));
  }
  return 0;
}

}  // namespace

Command add_generate(CLI::App& app) {
  const auto owner = std::make_shared<GenerateOptions>();
  GenerateOptions& options = *owner;
  CLI::App& command = *app.add_subcommand("generate", "Ask a model, about pictures if you like, and stream its answer");
  command.add_option("PROMPT", options.prompt, "The question, in quotes")->required()->type_name("");
  command.add_option("--image", options.images, "A picture's path or URL; repeat it for several")
      ->allow_extra_args(false)
      ->type_name("FILE_OR_URL");
  add_model_options(command, options.model);
  add_ask_options(command, options.ask);
  CLI::Option* json = command.add_flag("--json", options.json, "Print an OpenAI chat completion object instead");
  add_number(command, "--top-logprobs", options.ask.request.top_logprobs, 0, kMaxTopLogprobs,
             "Add each token's log-probability and its N best rivals")
      ->needs(json);
  command.add_option("--save-inputs", options.save_inputs, "Write the tiles that the model sees into a folder, as PNG")
      ->type_name("DIR")
      ->excludes("--upstream");
  command.footer("Example:\n  ommat generate --image photo.jpg \"What is in this picture?\"");
  return {&command, [owner](const std::stop_token& stop) { return generate(*owner, stop); }};
}

}  // namespace ommat
