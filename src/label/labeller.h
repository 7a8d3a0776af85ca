#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "journal/runner.h"
#include "label/questions.h"
#include "sources/prompt_template.h"
#include "sources/source.h"

namespace ommat {

inline constexpr std::size_t kMaxLabelPrompts = 32;
inline constexpr const char* kLabelJournalKind = "label";

enum class AnsweredBy { model, embedding, person };

const char* name_of(AnsweredBy who);

// The answer to one prompt about one item.
struct Label {
  std::string answer;
  FinishReason reason = FinishReason::stop;
  std::optional<ChoiceScores> choice_scores;  // only a model's have a probability mass; that of the others is 1
  AnsweredBy answered_by = AnsweredBy::model;
  std::string reasoning;
  std::optional<std::string> doctags;  // that the answer is the Markdown of
};

// Of an ItemResult's text: one for each prompt.
std::vector<Label> read_labels(const std::string& result);
std::string store_labels(const std::vector<Label>& labels);

// Turns a source's items into requests, and their answers into results.
class Labeller {
 public:
  // Opens the source and checks the prompts against it.
  Labeller(LabelQuestions questions, const std::stop_token& stop);

  [[nodiscard]] const LabelQuestions& questions() const { return questions_; }
  [[nodiscard]] const Source& source() const { return *source_; }

  // Whether there is one prompt, which is the same for every item.
  [[nodiscard]] bool asks_one_question() const { return templates_.size() == 1 && fields_.empty(); }

  // The items, with the columns that the results keep, and the values of their placeholders. Only those become part of
  // their content versions.
  std::vector<std::string> scan(const ItemVisitor& visit, const std::stop_token& stop) const;

  // Checks the journal's settings against these and the `model`'s, and stores the seed of a sampled job.
  void agree(Journal& journal, Settings model, bool is_shared = false) const;

  // Throws if the backend would refuse every item, for example because of a schema, or because it cannot see.
  void check(Backend& backend) const;

  // That prompt, with the item's values for its placeholders.
  [[nodiscard]] std::string question(const JobItem& item, std::size_t prompt) const {
    return templates_.at(prompt).fill(item.fields);
  }

  // A request for each prompt. The media come first, so that all share one prefix.
  [[nodiscard]] std::vector<Request> ask(const JobItem& item, std::uint64_t seed, const std::stop_token& stop) const;

  // Labels the pending items of a journal that it has agreed with: a whole job's, or a part that one handed out.
  void run(Journal& journal, Backend& backend, const RunOptions& options, const std::stop_token& stop) const;

 private:
  [[nodiscard]] std::string content_version(const JobItem& item, const std::string& media_version) const;
  [[nodiscard]] bool is_sampled() const { return questions_.request.sampling.temperature > 0; }

  LabelQuestions questions_;
  std::unique_ptr<Source> source_;
  std::vector<PromptTemplate> templates_;
  std::vector<std::string> fields_;
};

}  // namespace ommat
