#include "cli/options.h"

#include <limits>
#include <random>

#include "base/ascii.h"
#include "base/clock_time.h"
#include "base/file.h"
#include "base/json.h"
#include "base/option.h"
#include "chat/thinking_format.h"
#include "kernels/compute.h"
#include "policy/sampler.h"

namespace ommat {
namespace {

void add_precision(CLI::App& command, ModelOptions& model) {
  add_choice(command, "--precision", model.precision,
             {{"fast", Precision::fast}, {"safe", Precision::safe}, {"f32", Precision::f32}},
             "fast (the default) quantises to integers; safe computes in floats on 16-bit weights; f32 gives the "
             "answers of transformers");
}

void add_threads(CLI::App& command, ModelOptions& model) {
  add_number(command, "--threads", model.threads, 1, kMaxThreads, "Compute threads (default: one for each core)");
}

void add_media_memory(CLI::App& command, ModelOptions& model) {
  add_size(command, "--media-memory", model.media_memory,
           "The most memory that decoded media may take at once (default: 1GiB)");
}

void add_time(CLI::App& command, const std::string& flag, std::optional<double>& time, const std::string& help) {
  const auto set = [&time, flag](const std::string& given) {
    constexpr double kLongestSeconds = 1e7;
    const double seconds = ascii::to_number<double>(given).value_or(parse_duration(given).value_or(-1));
    if (!(seconds >= 0 && seconds <= kLongestSeconds)) {
      throw bad_input("{} is '{}'; give seconds from 0 to {}, with a point for decimals, or a time such as 3:30", flag,
                      given, kLongestSeconds);
    }
    time = seconds;
  };
  add_parsed(command, flag, set, "TIME", help);
}

}  // namespace

void add_video_options(CLI::App& command, FrameChoice& frames) {
  add_number(command, "--fps", frames.fps, 0.001, 1000.0,
             "Frames to take from each second of video (default: the model's own)");
  add_number(command, "--max-frames", frames.max_frames, 1, kMaxVideoFrames,
             "The most frames to take from a video (default: the model's own)");
  add_time(command, "--start", frames.start, "Leave out a video before this second, or a time such as 3:30");
  add_time(command, "--end", frames.end, "Leave out a video from this second or time on");
}

std::vector<std::string> flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

std::vector<std::string> subcommands_of(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::App* inner : command.get_subcommands({})) names.push_back(inner->get_name());
  return names;
}

std::vector<std::string> split_choices(std::string_view text) {
  std::vector<std::string> choices(1);
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == ',') {
      choices.emplace_back();
    } else {
      choices.back() += text.substr(at).starts_with("\\,") ? text[++at] : text[at];
    }
  }
  for (std::string& choice : choices) choice = std::string(ascii::trim(choice));
  std::erase(choices, "");
  if (choices.size() < 2) throw bad_input("--choices is '{}'; give two or more, with commas between them", text);
  return choices;
}

std::string read_schema(const std::filesystem::path& file) {
  return to_text(parse_json(as_text(read_file(file, kMaxPromptBytes)), file.string()));
}

CLI::Option* add_parsed(CLI::App& command, const std::string& flag, const std::function<void(const std::string&)>& set,
                        const std::string& type, const std::string& help) {
  return command.add_option_function<std::string>(flag, set, help)->type_name(type);
}

void add_argument(CLI::App& command, const std::string& name, std::string& value, const std::string& help) {
  command.add_option(name, value, help)->required()->type_name("");
}

CLI::Option* add_repeated(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                          const std::string& type, const std::string& help) {
  // One value at a time, since CLI11 would take a value such as "[a, b]" for a list.
  const auto add = [&values](const std::string& value) { values.push_back(value); };
  return add_parsed(command, flag, add, type, help)->trigger_on_parse();
}

void add_detail(CLI::App& command, Detail& detail, const std::string& help) {
  add_choice(command, "--detail", detail, {{"low", Detail::low}, {"auto", Detail::automatic}, {"high", Detail::high}},
             help);
}

void add_model_options(CLI::App& command, ModelOptions& model) {
  add_value(command, "--model", model.name, "NAME_OR_FOLDER",
            fmt::format("A Hugging Face name or a folder (default: {})", kDefaultModel));
  add_precision(command, model);
  add_choice(command, "--weights", model.tuning.weights, {{"q8", WeightBits::eight}, {"q4", WeightBits::four}},
             "q4 halves the text model's memory and speeds up decoding, at some cost in fidelity (default: q8)");
  add_number(command, "--max-pixels", model.tuning.max_pixels, kLeastMaxPixels, kMostMaxPixels,
             "The most pixels that Qwen or Gemma 4 sees of one picture or frame at high detail");
  add_size(command, "--kv-memory", model.kv_memory, "Memory for the context of all requests (default: 1 to 2 GiB)");
  add_threads(command, model);
  command.add_flag_callback(
      option::kNoDrafts.flag, [&model] { model.drafts = false; },
      "Decode one token a pass, without guessing ahead; the answers are the same");
  add_repeated(command, "--upstream", model.upstreams, "URL",
               "Ask this OpenAI-compatible server instead; repeat it for several");
  const auto set_body = [&model](const std::string& given) {
    model.upstream_body = canonical_upstream_body(given, option::kUpstreamBody.flag);
  };
  add_parsed(command, "--upstream-body", set_body, "JSON",
             "Fields to add to each request to an upstream; a null removes one");
  add_media_memory(command, model);
}

void add_embedder_options(CLI::App& command, ModelOptions& model) {
  add_value(command, "--embedder,--model", model.name, "NAME_OR_FOLDER",
            fmt::format("A Hugging Face name or a folder (default: {})", kDefaultEmbedder));
  add_precision(command, model);
  add_threads(command, model);
  add_media_memory(command, model);
}

void add_ask_options(CLI::App& command, AskOptions& ask) {
  add_detail(
      command, ask.detail,
      "low is the least that the model takes; auto (the default) follows the picture's size; use high for small print");
  add_video_options(command, ask.frames);
  command.add_option("--system", ask.system, "A system prompt");

  Request& request = ask.request;
  constexpr int kMost = std::numeric_limits<int>::max();
  Sampling& sampling = request.sampling;
  add_number(command, "--max-tokens", request.max_tokens, 1, kMost,
             fmt::format("The longest answer (default: {})", kDefaultMaxTokens));
  const auto set_thinking = [&request](const std::string& given) { request.thinking.enabled = given == "on"; };
  command
      .add_option_function<std::string>("--thinking", set_thinking,
                                        "Let a thinking model reason first (default: off where the model allows)")
      ->check(CLI::IsMember({"on", "off"}));
  add_number(
      command, "--max-thinking-tokens", request.thinking.max_tokens, 1, kMost,
      fmt::format("The longest reasoning, after which the model must answer (default: {})", kDefaultMaxThinkingTokens));
  add_number(command, "--temperature", sampling.temperature, 0.0, kMaxTemperature,
             "0 (the default) always takes the likeliest token");
  add_number(command, "--top-k", sampling.top_k, 0, kMost, "Draw among the N likeliest tokens (default: 0, all)");
  add_number(command, "--top-p", sampling.top_p, 0.0, 1.0,
             "Draw among the likeliest tokens that hold this mass (default: 1)");
  add_number(command, "--min-p", sampling.min_p, 0.0, 1.0,
             "Draw among the tokens that are at least this share as likely as the likeliest (default: 0, all)");
  add_number(command, "--repetition-penalty", sampling.repetition_penalty, kMinRepetitionPenalty, kMaxRepetitionPenalty,
             "Above 1, makes the tokens of the prompt and of the answer so far less likely (default: 1)");
  add_number(command, "--seed", ask.seed, std::uint64_t{0}, std::numeric_limits<std::uint64_t>::max(),
             "Makes a temperature above 0 repeatable");
  command.add_flag_callback(
      option::kKeepSpecialTokens.flag, [&request] { request.keep_special_tokens = true; },
      "Leave special tokens in the answer, as a document model's always are");
  CLI::Option* schema =
      add_value(command, "--schema", ask.schema, "FILE", "Answer in JSON that satisfies this JSON Schema");
  const auto set_choices = [&request](const std::string& given) { request.answer_choices = split_choices(given); };
  add_parsed(command, "--choices", set_choices, "A,B,C",
             R"(Score these answers and take the likeliest; write \, for a comma inside one)")
      ->excludes(schema);
}

Request AskOptions::make_request() const {
  Request made = request;
  made.sampling.seed = seed ? *seed : std::random_device()();
  if (schema) made.schema = read_schema(*schema);
  if (system) made.messages.push_back({"system", {*system}});
  return made;
}

}  // namespace ommat
