#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdlib>
#include <limits>
#include <map>
#include <random>

#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/interrupt.h"
#include "cli/serve.h"
#include "cli/terminal.h"
#include "kernels/compute.h"
#include "kernels/cpu.h"
#include "policy/sampler.h"

namespace ommat {
namespace {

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
  return command.add_option_function<std::string>(flag, set, help)->type_name(names);
}

// Decimal and whole or nothing: CLI11 by itself reads 010 as 8, and an empty string as 0.
template <typename Number, typename Target>
CLI::Option* add_number(CLI::App& command, const std::string& flag, Target& value, Number least, Number most,
                        const std::string& help) {
  const auto set = [&value, flag, least, most](const std::string& given) {
    Number number{};
    const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), number);
    if (error != std::errc() || end != given.data() + given.size() || !(number >= least && number <= most)) {
      const char* kind = std::is_integral_v<Number> ? "a whole number" : "a number, with a point for decimals,";
      throw bad_input("{} is '{}'; give {} from {} to {}", flag, given, kind, least, most);
    }
    value = number;
  };
  return command.add_option_function<std::string>(flag, set, help)->type_name(std::is_integral_v<Number> ? "N" : "X");
}

void add_model_options(CLI::App& command, ModelOptions& model) {
  model.threads = default_threads();
  command
      .add_option("--model", model.name, fmt::format("A Hugging Face name or a folder (default: {})", kDefaultModel))
      ->type_name("NAME_OR_FOLDER");
  add_choice(command, "--precision", model.precision, {{"fast", Precision::fast}, {"f32", Precision::f32}},
             "fast (the default) rounds to integers; f32 gives the answers of transformers");
  add_number(command, "--threads", model.threads, 1, kMaxThreads, "Compute threads (default: one for each core)");
  command.add_option("--upstream", model.upstreams, "Ask this OpenAI-compatible server instead; repeat it for several")
      ->allow_extra_args(false)
      ->type_name("URL");
}

void add_answer_options(CLI::App& command, Request& request) {
  constexpr int kMost = std::numeric_limits<int>::max();
  Sampling& sampling = request.sampling;
  sampling.seed = std::random_device()();
  add_number(command, "--max-tokens", request.max_tokens, 1, kMost,
             fmt::format("The longest answer (default: {})", kDefaultMaxTokens));
  add_number(command, "--temperature", sampling.temperature, 0.0, kMaxTemperature,
             "0 (the default) always takes the likeliest token");
  add_number(command, "--top-k", sampling.top_k, 0, kMost, "Draw among the N likeliest tokens (default: 0, all)");
  add_number(command, "--top-p", sampling.top_p, 0.0, 1.0,
             "Draw among the likeliest tokens that hold this mass (default: 1)");
  add_number(command, "--seed", sampling.seed, std::uint64_t{0}, std::numeric_limits<std::uint64_t>::max(),
             "Makes a temperature above 0 repeatable");
}

CLI::App* add_generate(CLI::App& app, GenerateOptions& options) {
  CLI::App& command = *app.add_subcommand("generate", "Ask a model, about pictures if you like, and stream its answer");
  command.add_option("PROMPT", options.prompt, "The question, in quotes")->required()->type_name("");
  command.add_option("--image", options.images, "A picture's path or URL; repeat it for several")
      ->allow_extra_args(false)
      ->type_name("FILE_OR_URL");
  add_choice(command, "--detail", options.detail,
             {{"low", Detail::low}, {"auto", Detail::automatic}, {"high", Detail::high}},
             "low is one tile; auto (the default) follows the picture's size; use high for small print");
  command.add_option("--system", options.system, "A system prompt");
  add_model_options(command, options.model);
  add_answer_options(command, options.request);
  command.add_option("--schema", options.schema, "Answer in JSON that satisfies this JSON Schema")->type_name("FILE");
  CLI::Option* json = command.add_flag("--json", options.json, "Print an OpenAI chat completion object instead");
  add_number(command, "--top-logprobs", options.request.top_logprobs, 0, kMaxTopLogprobs,
             "Add each token's log-probability and its N best rivals")
      ->needs(json);
  command.add_option("--save-inputs", options.save_inputs, "Write the tiles that the model sees into a folder, as PNG")
      ->type_name("DIR")
      ->excludes("--upstream");
  command.footer("Example:\n  ommat generate --image photo.jpg \"What is in this picture?\"");
  return &command;
}

CLI::App* add_serve(CLI::App& app, ServeOptions& options) {
  CLI::App& command = *app.add_subcommand("serve", "Answer OpenAI's API over HTTP");
  command.add_option("--host", options.host, "The address to listen on (default: 127.0.0.1)")->type_name("ADDRESS");
  add_number(command, "--port", options.port, 0, 65535, "The port to listen on (default: 8000); 0 picks a free one");
  command.add_option("--config", options.config, "Keys, limits and pinned prompts, in TOML")->type_name("FILE");
  command.add_option("--state", options.state, "A folder for what must outlive the server")->type_name("DIR");
  command.add_flag("--no-auth", options.no_auth, "Listen beyond loopback although there are no keys");
  add_model_options(command, options.model);
  command.footer("Example:\n  ommat serve --host 0.0.0.0 --config team.toml");
  return &command;
}

int run(int argc, char** argv) {
  const std::stop_token stop = stop_on_interrupt();
  CLI::App app("Runs vision-language models on ordinary CPUs.", "ommat");
  app.set_version_flag("--version", "ommat " OMMAT_VERSION);
  app.require_subcommand(0, 1);
  GenerateOptions generate_options;
  const CLI::App* generate_command = add_generate(app, generate_options);
  ServeOptions serve_options;
  const CLI::App* serve_command = add_serve(app, serve_options);
  const CLI::App* doctor_command = app.add_subcommand("doctor", "Show the CPU, kernels, threads and cache in use");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name() + " ";
    throw bad_input("{}; see 'ommat {}--help'", error.what(), command);
  }

  if (const char* kernels = std::getenv("OMMAT_KERNELS"); kernels != nullptr && *kernels != 0)
    use_instruction_set(kernels);
  if (generate_command->parsed()) {
    generate(generate_options, stop);
  } else if (serve_command->parsed()) {
    serve(serve_options, stop);
  } else if (doctor_command->parsed()) {
    doctor();
  } else {
    throw bad_input("no command given\n\n{}", app.help());
  }
  return 0;
}

}  // namespace
}  // namespace ommat

int main(int argc, char** argv) {
  try {
    return ommat::run(argc, argv);
  } catch (const std::exception& thrown) {
    const ommat::Error error = ommat::as_error(thrown);
    ommat::print_note(error.what());
    return ommat::exit_code(error.fault());
  }
}
