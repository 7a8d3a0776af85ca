#include "cascade/jobs.h"

#include <fmt/ranges.h>

#include <utility>

#include "backends/open_embedder.h"
#include "base/option.h"
#include "eval/eval.h"
#include "policy/request_check.h"

namespace ommat {
namespace {

void require_choices(const Request& request) {
  if (request.answer_choices.empty()) {
    throw bad_input("embeddings can only choose among answers; give {} or {}", option::kChoices, option::kExamples);
  }
  check_answer_choices(request.answer_choices);
}

Error varying_prompt() {
  return bad_input(
      "the prompt differs from item to item, and embeddings see only the pictures; ask one question of all, or ask "
      "a model about each");
}

}  // namespace

std::vector<std::string> job_prompts(std::vector<std::string> given, const Cascade* cascade, const Request& request) {
  if (cascade == nullptr && given.empty()) {
    throw bad_input("{} is required, unless the answers come from embeddings; give a question, or {}", option::kPrompt,
                    option::kModel.with(kDefaultEmbedder));
  }
  if (cascade == nullptr) return given;
  if (given.size() > 1) {
    throw bad_input("{} prompts are given, and embeddings answer one; run a job for each", given.size());
  }
  if (!given.empty()) return given;
  std::string prompt =
      fmt::format("Which of these is shown: {}? Answer briefly.", fmt::join(request.answer_choices, ", "));
  std::erase_if(prompt, [](char c) { return c == '{' || c == '}'; });  // they would make placeholders
  return {prompt};
}

Error cannot_be_spread() {
  return bad_input(
      "labels from embeddings are learned in one process; spread 'embed' over the shards or the cluster, and then "
      "run this alone with the same {}",
      option::kOut);
}

void label_by_cascade(Cascade& cascade, const Labeller& labeller, LabelOptions& options) {
  const LabelQuestions& questions = labeller.questions();
  require_choices(questions.request);
  if (!labeller.asks_one_question()) throw varying_prompt();
  const PromptTemplate prompt(questions.prompts.front(), {});

  options.model = [&cascade, model = std::move(options.model)](const Settings& stored, ModelLookup lookup) {
    return cascade.settings(stored, lookup, model);
  };
  const auto is_finished = [&cascade, &options](const Journal& journal) {
    return !options.retry_failed && cascade.is_finished(journal);
  };
  const auto run = [&, text = prompt.fill({})](Journal& journal, const RunOptions& run_options,
                                               const std::stop_token& stop) {
    const CascadeWork work{.source = labeller.source(),
                           .question = {questions.request, text, options.backend},
                           .store = [](const Label& label, const Usage&) { return store_labels({label}); }};
    cascade.run(
        journal, work,
        {.out = options.out, .retry_failed = options.retry_failed, .run = run_options, .on_note = options.on_note},
        stop);
  };
  options.answerer = Answerer{cascade.asks_model(), Cascade::mark_plain_job, is_finished, run};
}

CascadeWork cascade_work_of(const EvalCases& cases, const std::stop_token& stop) {
  require_choices(cases.request());
  if (cases.common().prompt.empty()) throw varying_prompt();
  if (cases.runs() > 1) {
    throw bad_input("{} would make copies of one answer, since embeddings draw nothing; leave it out", option::kRuns);
  }
  const auto scan = [&cases, stop](const ItemVisitor& visit) {
    cases.scan_cases([&visit](const JobItem& item, const EvalCase&) { visit(item); }, stop);
  };
  const auto store = [](const Label& label, const Usage& usage) {
    return run_as_result({.answer = label.answer,
                          .choice_scores = label.choice_scores,
                          .prompt_tokens = usage.prompt_tokens,
                          .completion_tokens = usage.completion_tokens,
                          .is_by_embedding = label.answered_by == AnsweredBy::embedding});
  };
  return {.source = cases.source(),
          .scan = scan,
          .question = {.request = cases.request(), .prompt = cases.common().prompt, .content_version = case_version},
          .store = store};
}

}  // namespace ommat
