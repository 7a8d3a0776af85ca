#include "cli/answer_formats.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/option.h"
#include "reports/text.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

// A single format that stands between two prompts looks as if it were for only one of them.
void note_if_between_prompts(const CLI::App& command, const CLI::Option* format) {
  const std::vector<CLI::Option*>& order = command.parse_order();
  const CLI::Option* prompt = command.get_option(option::kPrompt.flag);
  const auto at = std::ranges::find(order, format);
  if (std::count(order.begin(), at, prompt) == 0 || std::count(at, order.end(), prompt) == 0) return;
  print_note(fmt::format("{} is given once, so it is for every prompt; give {} for each prompt that is to go without",
                         format->get_name(), option::kFreeText));
}

}  // namespace

void add_answer_format_options(CLI::App& command, AskOptions& ask, std::vector<AnswerFormat>& formats) {
  CLI::Option* choices = command.get_option(option::kChoices.flag);
  CLI::Option* schema = command.get_option(option::kSchema.flag);
  choices->remove_excludes(schema);
  schema->remove_excludes(choices);
  choices->trigger_on_parse()->each([&formats](const std::string& list) { formats.push_back({split_choices(list)}); });
  schema->trigger_on_parse()->each([&formats](const std::string& file) { formats.push_back({{}, read_schema(file)}); });
  command
      .add_flag_callback(
          option::kFreeText.flag, [&formats] { formats.emplace_back(); },
          "A prompt with no --choices or --schema. Give one of the three for all prompts, or one for each in order")
      ->trigger_on_parse();

  command.callback([&command, &ask, &formats, choices, schema] {
    AnswerFormat shared;
    if (formats.size() == 1) {
      shared = std::exchange(formats, {}).front();
      for (const CLI::Option* format : {choices, schema}) note_if_between_prompts(command, format);
    }
    ask.schema.reset();
    ask.request.answer_choices = std::move(shared.choices);
    ask.request.schema = std::move(shared.schema);

    const auto prompts = std::ranges::count(command.parse_order(), command.get_option(option::kPrompt.flag));
    if (formats.empty() || std::ssize(formats) == prompts) return;
    throw bad_input("{}, {} and {} are given {} times for {}; give one for all prompts, or one for each",
                    option::kChoices, option::kSchema, option::kFreeText, formats.size(), count_of(prompts, "prompt"));
  });
}

}  // namespace ommat
