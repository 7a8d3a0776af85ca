#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backends/open_embedder.h"
#include "base/ascii.h"
#include "base/error.h"
#include "base/request.h"
#include "lerobot/selection.h"

namespace ommat {

// The options for each question and its answer.
struct AskOptions {
  std::optional<std::string> system;
  Detail detail = Detail::automatic;
  FrameChoice frames;
  std::optional<std::filesystem::path> schema;
  std::optional<std::uint64_t> seed;
  Request request;

  // With the schema read, a random seed unless one was given, and the system prompt as its only message.
  [[nodiscard]] Request make_request() const;
};

void add_model_options(CLI::App& command, ModelOptions& model);
// Those that apply to an embedding model, for a command that runs no other.
void add_embedder_options(CLI::App& command, ModelOptions& model);
void add_ask_options(CLI::App& command, AskOptions& ask);
void add_video_options(CLI::App& command, FrameChoice& frames);

std::vector<std::string> flags_of(const CLI::App& command);
std::vector<std::string> subcommands_of(const CLI::App& command);

// The values of --choices and --schema.
std::vector<std::string> split_choices(std::string_view text);
std::string read_schema(const std::filesystem::path& file);

// An option whose value help shows as `type`.
template <typename Value>
CLI::Option* add_value(CLI::App& command, const std::string& flag, Value& value, const std::string& type,
                       const std::string& help) {
  return command.add_option(flag, value, help)->type_name(type);
}

// The same for a value that `set` parses and stores.
CLI::Option* add_parsed(CLI::App& command, const std::string& flag, const std::function<void(const std::string&)>& set,
                        const std::string& type, const std::string& help);

// A required positional argument.
void add_argument(CLI::App& command, const std::string& name, std::string& value, const std::string& help);

// An option that is repeated to give several values.
CLI::Option* add_repeated(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                          const std::string& type, const std::string& help);

void add_detail(CLI::App& command, Detail& detail, const std::string& help);

// --camera and --episodes, into the members `cameras` and `episodes`.
template <typename Target>
void add_selection_options(CLI::App& command, Target& target) {
  const auto set_cameras = [&target](const std::vector<std::string>& given) { target.cameras = given; };
  command
      .add_option_function<std::vector<std::string>>("--camera", set_cameras,
                                                     "A dataset's camera; repeat it for several (default: all)")
      ->allow_extra_args(false)
      ->type_name("KEY");
  const auto set_episodes = [&target](const std::string& given) { target.episodes = parse_episode_list(given); };
  add_parsed(command, "--episodes", set_episodes, "0,3-7", "A dataset's episodes (default: all)");
}

template <typename Value>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, Value& value,
                        const std::vector<std::pair<std::string, Value>>& choices, const std::string& help) {
  std::string names;
  for (const auto& [name, meaning] : choices) names += (names.empty() ? "" : "|") + name;
  const auto set = [&value, flag, choices, names](const std::string& given) {
    const auto found = std::ranges::find(choices, CLI::detail::to_lower(given), &std::pair<std::string, Value>::first);
    if (found == choices.end()) throw bad_input("{} is '{}'; give one of {}", flag, given, names);
    value = found->second;
  };
  return add_parsed(command, flag, set, names, help);
}

// Parses strictly in decimal, since CLI11 reads 010 as 8, and an empty string as 0.
template <typename Number, typename Target>
CLI::Option* add_number(CLI::App& command, const std::string& flag, Target& value, Number least, Number most,
                        const std::string& help) {
  const auto set = [&value, flag, least, most](const std::string& given) {
    const std::optional<Number> number = ascii::to_number<Number>(given);
    if (!number || !(*number >= least && *number <= most)) {
      const char* kind = std::is_integral_v<Number> ? "a whole number" : "a number, with a point for decimals,";
      throw bad_input("{} is '{}'; give {} from {} to {}", flag, given, kind, least, most);
    }
    value = Number{*number};
  };
  return add_parsed(command, flag, set, std::is_integral_v<Number> ? "N" : "X", help);
}

template <typename Target>
CLI::Option* add_size(CLI::App& command, const std::string& flag, Target& value, const std::string& help) {
  const auto set = [&value, flag](const std::string& given) {
    const std::optional<std::uint64_t> bytes = parse_size(given);
    if (!bytes) throw bad_input("{} is '{}'; give a size, such as 512MiB", flag, given);
    value = std::uint64_t{*bytes};
  };
  return add_parsed(command, flag, set, "SIZE", help);
}

}  // namespace ommat
