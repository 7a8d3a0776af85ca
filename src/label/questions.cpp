#include "label/questions.h"

#include <algorithm>
#include <utility>

#include "base/option.h"
#include "markdown/page_request.h"
#include "reports/low_mass.h"
#include "sources/stored_source.h"

namespace ommat {
namespace {

constexpr Option kPromptCount{"the number of prompts"};

}  // namespace

Request LabelQuestions::request_for(std::size_t prompt) const {
  Request own = request;
  own.answer_choices = choices(prompt);
  own.schema = schema(prompt);
  return markdown ? for_markdown(std::move(own)) : own;
}

std::size_t LabelQuestions::default_max_tokens() const { return markdown ? kDefaultPageTokens : kDefaultMaxTokens; }

bool LabelQuestions::names_all_choices() const {
  for (std::size_t prompt = 0; prompt < prompts.size(); ++prompt) {
    if (!names_choices(request_for(prompt), prompts[prompt])) return false;
  }
  return true;
}

void LabelQuestions::share_equal_formats() {
  if (formats.empty()) return;
  const bool are_equal = std::ranges::count(formats, formats.front()) == std::ssize(formats);
  AnswerFormat shared = are_equal ? std::exchange(formats, {}).front() : AnswerFormat();
  request.answer_choices = std::move(shared.choices);
  request.schema = std::move(shared.schema);
}

Json stored_prompts(const std::vector<std::string>& prompts, const std::vector<AnswerFormat>& formats) {
  Json stored = prompts;
  for (std::size_t i = 0; i < formats.size(); ++i) {
    stored[i] = {{"text", prompts.at(i)}};
    if (!formats[i].choices.empty()) stored[i]["choices"] = formats[i].choices;
    if (formats[i].schema) stored[i]["schema"] = *formats[i].schema;
  }
  return stored;
}

Settings LabelQuestions::settings() const {
  Settings all = settings_of(request);
  // The formats go with the prompts. Under a name of their own, an older journal would not be compared with them.
  all[option::kPrompt.flag] = prompts.size() == 1 ? prompts.front() : to_text(stored_prompts(prompts, formats));
  all[kPromptCount.flag] = std::to_string(prompts.size());
  all[option::kMarkdown.flag] = markdown ? "on" : "";
  all[option::kMaxTokens.flag] = std::to_string(request.max_tokens.value_or(default_max_tokens()));
  return all;
}

LabelQuestions stored_questions(const Settings& settings) {
  LabelQuestions questions{.source = stored_source_options(settings),
                           .request = stored_request(settings),
                           .seed = stored_number<std::uint64_t>(settings, option::kSeed),
                           .markdown = stored_text(settings, option::kMarkdown).has_value()};
  const std::string text = stored_text(settings, option::kPrompt).value_or("");
  const auto count = stored_number<std::size_t>(settings, kPromptCount).value_or(1);
  for (const Json& prompt : count == 1 ? Json::array({text}) : parse_json(text, "the journal's prompts")) {
    questions.prompts.push_back((prompt.is_object() ? prompt.at("text") : prompt).get<std::string>());
    if (!prompt.is_object()) continue;
    AnswerFormat& format = questions.formats.emplace_back();
    if (prompt.contains("choices")) prompt.at("choices").get_to(format.choices);
    if (prompt.contains("schema")) format.schema = prompt.at("schema").get<std::string>();
  }
  return questions;
}

}  // namespace ommat
