#include <algorithm>
#include <cstdio>
#include <utility>

#include "admission/intake.h"
#include "admission/memory_budget.h"
#include "base/answer.h"
#include "base/completion_json.h"
#include "base/file.h"
#include "base/notice.h"
#include "cascade/zero_shot.h"
#include "cli/commands.h"
#include "cli/job_options.h"
#include "cli/options.h"
#include "markdown/converter.h"
#include "markdown/page_request.h"
#include "media/document/document.h"
#include "media/part.h"
#include "media/picture/png_writer.h"
#include "policy/request_check.h"
#include "reports/low_mass.h"
#include "reports/text.h"
#include "reports/writer.h"
#include "storage/fetch.h"
#include "storage/store.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

struct MediaArgument {
  enum class Flag { image, video, audio, file };

  Flag flag;
  std::string source;
};

struct GenerateOptions {
  ModelOptions model;
  AskOptions ask;
  std::optional<std::string> prompt;
  std::vector<MediaArgument> media;  // in the order given
  std::vector<PageRange> pages;
  bool json = false;
  bool markdown = false;
  std::optional<std::filesystem::path> save_inputs;
};

// A video or a document is read only in parts, unless it comes from a pipe or a data: URL.
SharedSource open_argument(const MediaArgument& argument, const std::stop_token& stop) {
  const std::string& source = argument.source;
  const bool may_be_video = argument.flag == MediaArgument::Flag::video || argument.flag == MediaArgument::Flag::file;
  std::error_code ignored;
  const bool in_place = is_remote(source) || std::filesystem::is_regular_file(source, ignored);
  if (may_be_video && in_place) return open_source(source, {.stop = stop});
  return source_of(std::make_shared<const Bytes>(fetch(source, kMaxPictureBytes, stop)));
}

Part read_argument(const MediaArgument& argument, const AskOptions& ask, const std::stop_token& stop) {
  using Flag = MediaArgument::Flag;
  std::string name = source_name(argument.source);
  if (argument.flag == Flag::video)
    return Video{std::move(name), open_argument(argument, stop), ask.detail, ask.frames};
  if (argument.flag == Flag::file)
    return file_part(std::move(name), open_argument(argument, stop), ask.detail, ask.frames);

  auto file = std::make_shared<const Bytes>(fetch(argument.source, kMaxPictureBytes, stop));
  if (argument.flag == Flag::audio) return Audio{std::move(name), std::move(file)};
  const SharedSource source = source_of(file);
  if (sniff_media(*source) == MediaKind::dicom) return file_part(std::move(name), source, ask.detail, ask.frames);
  return Picture{std::move(name), std::move(file), ask.detail};
}

Request make_request(const GenerateOptions& options, const std::stop_token& stop) {
  Request request = options.ask.make_request();
  std::vector<Part>& parts = request.messages.emplace_back(Message{"user"}).parts;
  parts.reserve(options.media.size() + 1);
  for (const MediaArgument& argument : options.media) parts.push_back(read_argument(argument, options.ask, stop));
  if (options.prompt) parts.emplace_back(*options.prompt);
  choose_pages(request, options.pages);
  return request;
}

// Counts a request's tiles, and writes them into a folder if there is one.
class TileWatcher {
 public:
  TileWatcher(std::span<const Asset> assets, std::optional<std::filesystem::path> folder)
      : assets_(assets), folder_(std::move(folder)), tiles_of_(assets.size()) {
    std::error_code error;
    if (folder_) std::filesystem::create_directories(*folder_, error);
    if (error)
      throw bad_input("{}: cannot be made a folder ({}); give --save-inputs another", folder_->string(),
                      error.message());
  }

  void see(std::size_t position, const Image& tile) {
    ++tiles_;
    const std::size_t number = ++tiles_of_.at(position);
    if (!folder_) return;
    const std::string name = assets_[position].kind == Asset::Kind::video
                                 ? fmt::format("video-{:03}-frame-{:04}.png", position + 1, number)
                                 : fmt::format("picture-{:03}-tile-{:03}.png", position + 1, number);
    write_file(*folder_ / name, encode_png(tile));
  }

  [[nodiscard]] std::string status() const {
    return tiles_ == 0 ? "reading..." : fmt::format("looking at {}...", count_of(tiles_, "tile"));
  }

 private:
  std::span<const Asset> assets_;
  std::optional<std::filesystem::path> folder_;
  std::vector<std::size_t> tiles_of_;
  std::size_t tiles_ = 0;
};

void print_probabilities(std::span<const std::string> choices, const ChoiceScores& choice_scores) {
  for (const std::size_t i : likeliest_first(choice_scores.probabilities))
    fmt::println(stderr, "{:5.1f}%  {}", 100 * choice_scores.probabilities[i], choices[i]);
}

void warn_of_low_mass(const ChoiceScores& choice_scores, const Request& request) {
  if (choice_scores.mass >= kLowChoicesMass) return;
  print_note(
      fmt::format("the choices hold only {:.2g}% of the probability mass, so the model prefers another answer; {}",
                  100 * choice_scores.mass, low_mass_advice(names_choices(request))));
}

Answer stream_answer(AnswerReader& reader, StatusLine& status) {
  bool line_is_open = false;
  bool is_reasoning = false;
  try {
    Answer answer = reader.read([&](const Delta& delta) {
      status.clear();
      if (!delta.reasoning.empty()) fmt::print(stderr, "{}", delta.reasoning);
      is_reasoning = is_reasoning || !delta.reasoning.empty();
      if (delta.text.empty()) return;
      if (std::exchange(is_reasoning, false)) fmt::print(stderr, "\n\n");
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

int generate_zero_shot(GenerateOptions options, const std::stop_token& stop) {
  const std::vector<std::string>& choices = options.ask.request.answer_choices;
  if (choices.empty()) throw bad_input("an embedding model can only choose among answers; give --choices");
  if (options.media.empty()) throw bad_input("an embedding model has nothing to look at; give --image or --video");
  if (options.save_inputs) throw bad_input("an embedding model has no tiles; leave out --save-inputs");
  if (std::exchange(options.prompt, std::nullopt)) print_note(kUnreadPromptNote);
  NoticeCollector notices;
  const Request request = make_request(options, stop);
  check_request(request, /*vocabulary=*/0);
  const std::unique_ptr<Embedder> embedder = open_embedder(options.model, stop);
  const ChoiceScores scores = answer_zero_shot(*embedder, request.messages.back().parts, choices, stop);
  std::ranges::for_each(notices.take(), print_note);

  const Answer answer{.choices = {{.text = choices[likeliest_first(scores.probabilities).front()]}},
                      .end = {.choice_scores = scores}};
  print_result((options.json ? to_text(completion_json(embedder->model_name(), answer, false, choices))
                             : answer.choices.front().text) +
               "\n");
  if (!options.json) print_probabilities(choices, scores);
  return 0;
}

void note_on_page(const MarkdownConverter::Page& page) {
  for (const std::string& notice : page.notices) print_note(fmt::format("{}: {}", page.name, notice));
  if (page.reason == FinishReason::repetition) {
    print_note(fmt::format("warning: {}: the answer was stopped, as it kept repeating itself", page.name));
  } else if (page.reason == FinishReason::length) {
    print_note(fmt::format("warning: {}: the answer was cut short by --max-tokens or the model's context", page.name));
  }
}

int generate_markdown(GenerateOptions options, const std::stop_token& stop) {
  default_to_document_model(options.model);
  if (options.model.media_memory) media_budget().set_budget(*options.model.media_memory);
  if (options.media.empty()) throw bad_input("--markdown has nothing to convert; give a PDF or a picture after --file");
  NoticeCollector notices;
  MarkdownConverter converter(make_request(options, stop), stop);
  std::ranges::for_each(notices.take(), print_note);
  const std::unique_ptr<Backend> backend = open_backend(options.model, {}, stop);

  StatusLine status;
  for (std::size_t number = 1; number <= converter.page_count(); ++number) {
    status.show(fmt::format("reading page {} of {}...", number, converter.page_count()));
    const MarkdownConverter::Page page = converter.next(*backend, stop).value();
    status.clear();
    // Each page ends its line, so that the status never shares one with it.
    if (!options.json && !page.text.empty()) print_result(page.text.substr(page.text.starts_with('\n') ? 1 : 0) + "\n");
    note_on_page(page);
  }
  if (options.json) print_result(to_text(completion_json(backend->model_name(), converter.whole(), false)) + "\n");
  return 0;
}

int generate(const GenerateOptions& options, const std::stop_token& stop) {
  keep_memory_flat();
  if (options.markdown) return generate_markdown(options, stop);
  const bool may_embed = !options.prompt || !options.ask.request.answer_choices.empty();
  if (may_embed && is_embedding_model(options.model, stop)) return generate_zero_shot(options, stop);
  if (!options.prompt) throw bad_input("PROMPT is required; see 'ommat generate --help'");
  if (options.model.media_memory) media_budget().set_budget(*options.model.media_memory);
  if (std::error_code absent; options.media.empty() && std::filesystem::is_regular_file(*options.prompt, absent)) {
    print_note(fmt::format("warning: {} is the question, and the model gets no file; give one after --image or --file",
                           in_quotes(*options.prompt)));
  }
  NoticeCollector notices;
  Request request = make_request(options, stop);
  // Broken media should show before a model loads, and a damaged picture before a long download.
  const std::vector<Asset> assets = probe_media(request);
  const auto check_pictures = [&] {
    Intake(assets, request.lane, stop).run([&](std::size_t position, const Deadline& deadline) {
      if (assets[position].kind != Asset::Kind::video) decode_frames(assets[position], [](const Image&) {}, deadline);
    });
  };
  TileWatcher tiles(assets, options.save_inputs);
  request.on_tile = [&](std::size_t position, const Image& tile) { tiles.see(position, tile); };

  const std::unique_ptr<Backend> backend = open_backend(options.model, {.before_download = check_pictures}, stop);
  const std::unique_ptr<Ticket> ticket = backend->validate(request);
  ticket->load(stop);
  std::ranges::for_each(notices.take(), print_note);

  StatusLine status;
  status.show(tiles.status());
  const std::size_t max_tokens = std::min(ticket->max_tokens(), request.max_tokens.value_or(kDefaultMaxTokens));
  AnswerReader reader;
  ticket->start(max_tokens, reader.sink(), stop);

  const Answer answer = options.json ? reader.read() : stream_answer(reader, status);
  status.clear();
  const std::optional<ChoiceScores>& choice_scores = answer.end.choice_scores;
  if (options.json) {
    const bool with_logprobs = request.top_logprobs.has_value();
    print_result(to_text(completion_json(backend->model_name(), answer, with_logprobs, request.answer_choices)) + "\n");
  } else if (choice_scores) {
    print_probabilities(request.answer_choices, *choice_scores);
  } else if (answer.choices.front().reason == FinishReason::repetition) {
    print_note("the answer was stopped, as it kept repeating itself");
  } else if (answer.choices.front().reason == FinishReason::length && !request.max_tokens) {
    print_note(fmt::format("the answer was cut after {} tokens; --max-tokens sets another limit", max_tokens));
  }
  if (choice_scores) warn_of_low_mass(*choice_scores, request);
  check_content_filter(answer);
  notice_lost_structure(answer.choices.front());
  check_answered(answer);
  std::ranges::for_each(notices.take(), print_note);
  return 0;
}

void add_media_options(CLI::App& command, std::vector<MediaArgument>& media) {
  const auto add = [&](const std::string& name, MediaArgument::Flag flag, const std::string& help) {
    const auto keep = [&media, flag](const std::string& source) { media.push_back({flag, source}); };
    add_parsed(command, name, keep, "FILE_OR_URL", help)->trigger_on_parse();
  };
  add("--image", MediaArgument::Flag::image, "A picture's path or URL; repeat it, and the next three, for several");
  add("--video", MediaArgument::Flag::video, "A video, such as MP4, MOV, WebM, MKV, AVI or MPEG-TS");
  add("--audio", MediaArgument::Flag::audio, "A sound recording, for an --upstream that can hear");
  add("--file", MediaArgument::Flag::file, "A PDF, a DICOM file, or any of the above");
}

}  // namespace

Command add_generate(CLI::App& app) {
  const auto owner = std::make_shared<GenerateOptions>();
  GenerateOptions& options = *owner;
  CLI::App& command =
      *app.add_subcommand("generate", "Ask a model, about pictures or video if you like, and stream its answer");
  add_value(command, "PROMPT", options.prompt, "",
            "The question, in quotes; --markdown or an embedding model needs none");
  add_media_options(command, options.media);
  add_pages(command, options.pages);
  add_model_options(command, options.model);
  add_ask_options(command, options.ask);
  CLI::Option* json = command.add_flag("--json", options.json, "Print an OpenAI chat completion object instead");
  add_number(command, "--top-logprobs", options.ask.request.top_logprobs, 0, kMaxTopLogprobs,
             "Add each token's log-probability and the N likeliest alternatives")
      ->needs(json);
  add_value(command, "--save-inputs", options.save_inputs, "DIR",
            "Write the tiles that the model sees into a folder, as PNG")
      ->excludes("--upstream");
  command.add_flag("--markdown", options.markdown, "Convert each page with a document model; needs no prompt")
      ->excludes("--choices", "--schema", "--top-logprobs", "--save-inputs");
  command.footer("Example:\n  ommat generate --image photo.jpg \"What is in this picture?\"");
  return {&command, [owner](const std::stop_token& stop) { return generate(*owner, stop); }};
}

}  // namespace ommat
