#include "frontend/jobs.h"

#include <algorithm>
#include <utility>

#include "cascade/jobs.h"
#include "markdown/page_request.h"

namespace ommat {

PreparedEmbedJob::PreparedEmbedJob(const ModelOptions& model, const JobOptions& options, const std::stop_token& stop)
    : PreparedJob(options.plan(model)),
      source_(open_source(options.source, stop)),
      embedder_(model, stop),
      options_(embedder_.job_options(options.out, options.in_flight)) {
  plan.run = options_.plan.run;
  std::ranges::for_each(source_->notes(), options.on_note);
}

std::unique_ptr<Cascade> LabelSpec::resolve(const std::stop_token& stop) {
  questions.source = job.source;
  if (questions.markdown && backend == nullptr) default_to_document_model(model);
  if (questions.markdown && questions.prompts.empty()) questions.prompts = {kPagePrompt};
  cascade.seed = questions.seed;
  std::unique_ptr<Cascade> opened = Cascade::open(cascade, model, questions.request, stop);
  if (opened && is_spread) throw cannot_be_spread();
  if (opened) std::ranges::for_each(opened->notes(), job.on_note);
  questions.prompts = job_prompts(std::move(questions.prompts), opened.get(), questions.request);
  return opened;
}

PreparedLabelJob::PreparedLabelJob(const LabelSpec& spec, std::unique_ptr<Cascade> cascade, const std::stop_token& stop)
    : PreparedJob(spec.job.plan(spec.model)),
      model_(spec.model, plan.run.window, stop),
      cascade_(std::move(cascade)),
      labeller_(spec.questions, stop),
      job_(make_label_job(labeller_, model_, spec.exports, cascade_.get())) {
  std::ranges::for_each(labeller_.source().notes(), plan.on_note);
  if (spec.backend != nullptr) model_.use(*spec.backend);
}

}  // namespace ommat
