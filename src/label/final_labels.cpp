#include "label/final_labels.h"

#include "journal/checks.h"
#include "label/check_digest.h"
#include "policy/classifier.h"
#include "reports/text.h"

namespace ommat {
namespace {

Label checked_label(const std::string& answer, const std::vector<std::string>& choices) {
  Label label{.answer = answer, .answered_by = AnsweredBy::person};
  if (choices.empty()) return label;
  label.choice_scores = ChoiceScores{{}, 1};
  for (const std::string& choice : choices) label.choice_scores->probabilities.push_back(choice == answer ? 1 : 0);
  return label;
}

Label revised_label(const std::vector<float>& probabilities, const std::vector<std::string>& choices) {
  return {.answer = choices.at(likeliest(probabilities)),
          .choice_scores = ChoiceScores{{probabilities.begin(), probabilities.end()}, 1},
          .answered_by = AnsweredBy::embedding};
}

}  // namespace

std::size_t for_each_final_label(const Labeller& labeller, const Journal& journal, const LabelVisitor& visit) {
  const LabelQuestions& questions = labeller.questions();
  CheckReader reader(journal);
  std::size_t outdated = 0;
  journal.for_each_result([&](const JobItem& item, const ItemResult& result) {
    std::vector<Label> labels = result.error ? std::vector<Label>(questions.prompts.size()) : read_labels(result.text);
    for (const auto& [prompt, probabilities] : reader.revisions_of(item)) {
      labels.at(prompt) = revised_label(probabilities, questions.choices(prompt));
    }
    std::size_t checked = 0;
    for (const Check& check : reader.checks_of(item.id)) {
      if (!still_holds(labeller, item, check)) {
        ++outdated;
        continue;
      }
      labels.at(check.prompt) = checked_label(check.answer.value(), questions.choices(check.prompt));
      ++checked;
    }
    if (result.error && checked < labels.size()) return visit(item, {}, result.error);
    visit(item, labels, std::nullopt);
  });
  return outdated;
}

std::string note_on_outdated_checks(std::size_t count) {
  return fmt::format("{} left out, as the picture or the question has changed since; review {} again",
                     count_of(count, "check") + (count == 1 ? " is" : " are"),
                     count == 1 ? "that item" : "those items");
}

}  // namespace ommat
