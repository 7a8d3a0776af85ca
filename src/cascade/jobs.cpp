#include "cascade/jobs.h"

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

class CascadeLabellingJob final : public LabellingJob {
 public:
  CascadeLabellingJob(const Labeller& labeller, LabelOptions options, Cascade& cascade)
      : LabellingJob(labeller, std::move(options)), cascade_(cascade) {
    require_choices(labeller.questions().request);
    if (!labeller.asks_one_question()) throw varying_prompt();
  }

  void agree(Journal& journal, bool is_shared) const override {
    Cascade::mark_plain_job(journal);
    LabellingJob::agree(journal, is_shared);
  }

  [[nodiscard]] bool is_outdated(const Journal& journal, const JobPlan& plan) const override {
    return plan.retry_failed || !cascade_.is_finished(journal);
  }

  void open_model() override {
    if (cascade_.asks_model()) LabellingJob::open_model();
  }

  void run(Journal& journal, const JobPlan& plan, const std::stop_token& stop) override {
    const CascadeWork work{.source = labeller().source(),
                           .question = {labeller().questions().request, labeller().question({}, 0), options().backend},
                           .store = [](const Label& label, const Usage&) { return store_labels({label}); }};
    cascade_.run(journal, work, plan, stop);
  }

  [[nodiscard]] std::vector<JobItem> follow_ups(const Journal&) const override { return {}; }

 private:
  Cascade& cascade_;
};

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
  std::string prompt = default_choice_prompt(request.answer_choices);
  std::erase_if(prompt, [](char c) { return c == '{' || c == '}'; });  // they would make placeholders
  return {prompt};
}

Error cannot_be_spread() {
  return bad_input(
      "labels from embeddings are learned in one process; spread 'embed' over the shards or the cluster, and then "
      "run this alone with the same {}",
      option::kOut);
}

std::unique_ptr<LabellingJob> make_label_job(const Labeller& labeller, JobModel& model, std::set<LabelExport> exports,
                                             Cascade* cascade) {
  LabelOptions options{.exports = std::move(exports),
                       .model = std::bind_front(&JobModel::settings, &model),
                       .backend = std::bind_front(&JobModel::backend, &model)};
  if (cascade == nullptr) return std::make_unique<LabellingJob>(labeller, std::move(options));
  options.model = std::bind_front(&Cascade::settings, cascade, std::ref(model));
  return std::make_unique<CascadeLabellingJob>(labeller, std::move(options), *cascade);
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
