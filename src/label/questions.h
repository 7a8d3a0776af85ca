#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/request.h"
#include "journal/settings.h"
#include "sources/source.h"

namespace ommat {

// What the answers to a prompt are held to. With neither, they are free text.
struct AnswerFormat {
  std::vector<std::string> choices;
  std::optional<std::string> schema;

  bool operator==(const AnswerFormat&) const = default;
};

// What is asked, and about what.
struct LabelQuestions {
  SourceOptions source;
  std::vector<std::string> prompts;
  Request request;  // all but the user's message and the seed
  std::optional<std::uint64_t> seed;
  std::vector<AnswerFormat> formats;  // one for each prompt; or none, and all have those of `request`
  bool markdown = false;              // the answers are DocTags, and become Markdown

  [[nodiscard]] const std::vector<std::string>& choices(std::size_t prompt) const {
    return formats.empty() ? request.answer_choices : formats.at(prompt).choices;
  }
  [[nodiscard]] const std::optional<std::string>& schema(std::size_t prompt) const {
    return formats.empty() ? request.schema : formats.at(prompt).schema;
  }
  [[nodiscard]] Request request_for(std::size_t prompt) const;
  [[nodiscard]] std::size_t default_max_tokens() const;

  // Whether the model is shown the choices of every prompt that has some.
  [[nodiscard]] bool names_all_choices() const;

  // Moves the formats into `request` if they are all the same, so that a job has one spelling.
  void share_equal_formats();

  // Of the prompts and the request.
  [[nodiscard]] Settings settings() const;
};

// As the journal keeps them and Python takes them: texts, or objects that also have `choices` or a `schema`.
Json stored_prompts(const std::vector<std::string>& prompts, const std::vector<AnswerFormat>& formats);

// The reverse of Labeller::agree().
LabelQuestions stored_questions(const Settings& settings);

}  // namespace ommat
