#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "backends/document_model.h"
#include "backends/job_model.h"
#include "cascade/jobs.h"
#include "label/job.h"
#include "python/job.h"
#include "terminal/label_messages.h"

namespace ommat {
namespace {

LabelQuestions questions_of(const Asking& asking, const nb::kwargs& given) {
  LabelQuestions questions{
      .source = source_options_of(asking, given), .request = asking.request, .markdown = asking.markdown};
  take(given, "prompt", questions.prompts);
  if (asking.markdown && questions.prompts.empty()) questions.prompts = {kPagePrompt};
  take(given, "seed", questions.seed);
  for (const nb::handle format : given["formats"]) {
    auto& [choices, schema] = questions.formats.emplace_back();
    take(nb::borrow<nb::kwargs>(format), "choices", choices);
    take(nb::borrow<nb::kwargs>(format), "schema", schema);
    if (schema) schema = to_text(parse_json(*schema, "schema"));
  }
  return questions;
}

CascadeOptions cascade_options_of(const nb::kwargs& given) {
  const auto location = [&given](const char* key) {
    return given.contains(key) ? std::optional(string_of(nb::cast<nb::bytes>(given[key]))) : std::nullopt;
  };
  CascadeOptions options{.examples = location("examples"), .embedder = location("embedder")};
  take(given, "cascade", options.asks_model);
  take(given, "agreement", options.agreement);
  take(given, "expected_column", options.label_column);
  take(given, "seed", options.seed);
  if (given.contains("ask")) options.ask = QuestionLimit::parse(nb::cast<std::string>(given["ask"]));
  return options;
}

class PythonLabelJob final : public PythonJob {
 public:
  // The model is opened when it is first needed, unless `open` is given.
  PythonLabelJob(const ModelOptions& model, const OpenModel* open, const Asking& asking, const nb::kwargs& given)
      : PythonJob(given) {
    ModelOptions chosen = open != nullptr ? open->options_for_job() : model;
    if (asking.markdown && open == nullptr) default_to_document_model(chosen);
    model_.emplace(chosen, std::bind_front(&PythonLabelJob::open_model, this), stop_.get_token());
    if (open != nullptr) model_->use(open->backend());
    take(given, "api_key", api_key_);
    std::set<LabelExport> exports;
    std::vector<std::string> formats;
    take(given, "export", formats);
    for (const std::string& name : formats) exports.insert(name == "csv" ? LabelExport::csv : LabelExport::json_lines);
    plan_for(chosen);

    LabelQuestions questions = questions_of(asking, given);
    questions.share_equal_formats();
    const CascadeOptions cascade = cascade_options_of(given);
    const bool is_spread = plan_.shard || given.contains("is_on_ray");
    run_step([&](const std::stop_token& stop) {
      const auto open_embedder = [stop](const ModelOptions& found) { return open_embedder_with_progress(found, stop); };
      cascade_ = Cascade::open(cascade, chosen, questions.request, open_embedder, stop);
      if (cascade_ && is_spread) throw cannot_be_spread();
      questions.prompts = job_prompts(std::move(questions.prompts), cascade_.get(), questions.request);
      labeller_.emplace(std::move(questions), stop);
    });
    job_ = make_label_job(*labeller_, *model_, std::move(exports), cascade_.get());
    notes_ = labeller_->source().notes();
    if (cascade_) std::ranges::for_each(cascade_->notes(), plan_.on_note);
  }

 private:
  Job& job() override { return *job_; }
  void close_model() override {
    cascade_.reset();
    model_.reset();
  }

  [[nodiscard]] Messages messages(const JobOutcome& outcome) const override {
    const std::optional<LabelTally>& tally = job_->tally();
    std::string summary = label_summary(*job_, outcome, out_);
    if (tally && tally->cascade && !outcome.halt) {
      for (const std::string& line : tally->cascade->lines()) summary += "\n" + line;
    }
    return {summary, label_warnings(*job_), tally ? tally->notices : std::vector<std::string>()};
  }

  std::unique_ptr<Backend> open_model(const ModelOptions& model) {
    BackendOptions options = job_backend_options(model, plan_.run.window);
    options.upstream.api_key = api_key_;
    return open_with_progress(model, options, stop_.get_token());
  }

  std::string api_key_;
  std::optional<JobModel> model_;
  std::unique_ptr<Cascade> cascade_;
  std::optional<Labeller> labeller_;
  std::unique_ptr<LabellingJob> job_;
};

}  // namespace

void bind_label(nb::module_& module) {
  const auto make = [](const ModelOptions& model, const nb::handle& open, const Asking& asking,
                       const nb::dict& given) -> std::unique_ptr<PythonJob> {
    const OpenModel* opened = open.is_none() ? nullptr : nb::cast<const OpenModel*>(open);
    return std::make_unique<PythonLabelJob>(model, opened, asking, nb::borrow<nb::kwargs>(given));
  };
  module.attr("AGREEMENT_RANGE") = nb::make_tuple(kLeastAgreement, kMostAgreement);
  module.def("open_label_job", make, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::keep_alive<0, 2>());
}

}  // namespace ommat
