#include "base/answer.h"
#include "base/completion_json.h"
#include "cli/commands.h"
#include "cli/open_backend.h"
#include "cli/terminal.h"

#include "media/picture.h"
#include "media/png_writer.h"
#include "storage/fetch.h"
#include "storage/file.h"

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
  if (options.schema) {
    request.schema =
        to_text(parse_json(as_text(read_file(*options.schema, kMaxPromptBytes)), options.schema->string()));
  }
  if (options.system) request.messages.push_back({"system", {*options.system}});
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

}  // namespace

void generate(const GenerateOptions& options, const std::stop_token& stop) {
  const std::vector<Picture> pictures = read_pictures(options, stop);
  Request request = make_request(options, pictures);
  TileWatcher tiles(options.save_inputs);
  request.on_tile = [&](std::size_t picture, const Image& tile) { tiles.see(picture, tile); };

  // A damaged picture should show before a long download, not after it.
  const auto check_pictures = [&] {
    for (const Picture& picture : pictures) decode_picture(*picture.file, picture.name);
  };
  const std::unique_ptr<Backend> backend = open_backend(options.model, {}, {}, stop, check_pictures);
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
    print_result(to_text(completion_json(backend->model_name(), answer, request.top_logprobs.has_value())) + "\n");
  } else if (stream_answer(reader, status).choices.front().reason == FinishReason::length && !request.max_tokens) {
    print_note(fmt::format("the answer was cut after {} tokens; --max-tokens sets another limit", max_tokens));
  }
}

}  // namespace ommat
