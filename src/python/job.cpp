#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "base/json.h"
#include "frontend/jobs.h"
#include "journal/dispatch.h"
#include "python/binding.h"
#include "python/model.h"
#include "terminal/progress.h"

namespace ommat {
namespace {

JobOptions job_options_of(const Asking& asking, const nb::kwargs& given) {
  JobOptions job;
  take_location(given, "out", job.out);
  take(given, "in_flight", job.in_flight);
  take(given, "stall_timeout", job.stall_seconds);
  take(given, "retry_failed", job.retry_failed);
  if (given.contains("shard")) job.shard = Shard::parse(nb::cast<std::string>(given["shard"]));

  SourceOptions& source = job.source;
  take_location(given, "source", source.location);
  source.detail = asking.detail;
  source.frames = asking.frames;
  source.pages = asking.pages;
  if (given.contains("unit")) source.unit = is_given_as(given, "unit", "frame") ? ItemUnit::frame : ItemUnit::episode;
  take(given, "column", source.column);
  if (given.contains("every")) source.set_every(nb::cast<std::string>(given["every"]));
  take(given, "cameras", source.cameras);
  take(given, "episodes", source.episodes);
  take(given, "limit", source.limit);
  return job;
}

LabelQuestions questions_of(const Asking& asking, const nb::kwargs& given) {
  LabelQuestions questions{.request = asking.request, .markdown = asking.markdown};
  take(given, "prompt", questions.prompts);
  take(given, "seed", questions.seed);
  for (const nb::handle format : given["formats"]) {
    auto& [choices, schema] = questions.formats.emplace_back();
    take(nb::borrow<nb::kwargs>(format), "choices", choices);
    take(nb::borrow<nb::kwargs>(format), "schema", schema);
    if (schema) schema = to_text(parse_json(*schema, "schema"));
  }
  questions.share_equal_formats();
  return questions;
}

CascadeOptions cascade_options_of(const nb::kwargs& given) {
  CascadeOptions options;
  take_location(given, "examples", options.examples);
  take_location(given, "embedder", options.embedder);
  take(given, "cascade", options.asks_model);
  take(given, "agreement", options.agreement);
  take(given, "expected_column", options.label_column);
  if (given.contains("ask")) options.ask = QuestionLimit::parse(nb::cast<std::string>(given["ask"]));
  return options;
}

// A job as one process sees it: the only one, a cluster's driver, or one of its workers. It is `_core.Job`.
class PythonJob {
 public:
  using Prepare = std::function<std::unique_ptr<PreparedJob>(const JobOptions&, const std::stop_token&)>;

  // `prepare` is called without the GIL.
  PythonJob(const Asking& asking, const nb::kwargs& given, Option model_role, const Prepare& prepare)
      : model_role_(model_role), shows_progress_(shows_progress(given)) {
    JobOptions options = job_options_of(asking, given);
    options.on_note = [this](const std::string& note) { notes_.push_back(note); };
    run_step([&](const std::stop_token& stop) { prepared_ = prepare(options, stop); });
    prepared_->plan.run.on_progress = std::bind_front(&PythonJob::show, this);
  }

  nb::dict run() {
    JobOutcome outcome;
    run_step([&](const std::stop_token& stop) { outcome = start_or_resume(prepared_->job(), prepared_->plan, stop); });
    return describe(outcome);
  }

  // A cluster's driver. `folder` is where it keeps the journal.
  void start_dispatch(const nb::bytes& folder) {
    JobPlan plan = prepared_->plan;
    plan.out = string_of(folder);
    run_step(
        [&](const std::stop_token& stop) { dispatch_.emplace(prepared_->job(), prepared_->plan.out, plan, stop); });
  }

  [[nodiscard]] std::int64_t pending() const { return dispatch_->progress().counts.pending(); }

  // What workers are to open, if the job keeps to one commit of a Hub model.
  std::optional<std::string> pinned_model() { return pinned_model_name(model_role_, dispatch_->settings()); }

  nb::object next_task(std::size_t workers) {
    std::optional<JobTask> task;
    without_gil([&] { task = dispatch_->next(workers); });
    if (!task) return nb::none();
    return nb::make_tuple(task->name, nb::bytes(task->image.data(), task->image.size()));
  }

  void settle_task(const std::string& name, const std::optional<nb::bytes>& image) {
    const auto view = image ? std::optional(view_of(*image)) : std::nullopt;
    without_gil([&] { dispatch_->settle(name, view); });
    show(dispatch_->progress());
  }

  nb::dict finish_dispatch(bool is_halted) {
    JobOutcome outcome;
    run_step([&](const std::stop_token& stop) {
      outcome = dispatch_->finish(is_halted ? std::optional(cancelled()) : std::nullopt, stop);
      dispatch_.reset();
    });
    if (is_halted) outcome.halt.reset();  // the caller has the true cause
    return describe(outcome);
  }

  // A cluster's worker.
  void start_worker() {
    run_step([&](const std::stop_token&) {
      prepared_->job().open_model();
      parts_.emplace(open_journal_store(prepared_->job(), prepared_->plan.out));
    });
  }

  nb::bytes run_task(const std::string& name, const nb::bytes& image) {
    const ByteView bytes = view_of(image);
    Bytes done;
    run_step([&](const std::stop_token& stop) {
      done =
          ommat::run_task(prepared_->job(), {name, {bytes.begin(), bytes.end()}}, prepared_->plan.run, *parts_, stop);
    });
    return nb::bytes(done.data(), done.size());
  }

  // Releases the job's folder and the model now, since a traceback may keep this object alive.
  void close() {
    without_gil([this] {
      dispatch_.reset();
      prepared_.reset();
    });
    bar_.clear();
  }

 private:
  // The source keeps the token that it was opened with, so all of a job's calls share one.
  void run_step(const std::function<void(const std::stop_token&)>& step) {
    run_in_python([&](const std::stop_token& interrupted) {
      const std::stop_callback relay(interrupted, [this] { stop_.request_stop(); });
      step(stop_.get_token());
    });
  }

  void show(const JobProgress& progress) {
    if (shows_progress_) return bar_.update(progress);
    if (progress.stalled_for) bar_.warn_of_stall(*progress.stalled_for);
  }

  nb::dict describe(const JobOutcome& outcome) {
    bar_.clear();
    JobMessages messages = prepared_->messages(outcome);
    if (const auto& halt = outcome.halt)
      throw Error(halt->fault(), fmt::format("{}. {}", halt->what(), messages.summary));
    for (const std::string& line : messages.cascade) messages.summary += "\n" + line;
    nb::dict about;
    about["items"] = outcome.counts.items;
    about["answered"] = outcome.counts.answered;
    about["failed"] = outcome.counts.failed;
    about["is_written"] = outcome.is_written;
    about["summary"] = python_text(messages.summary);
    about["notes"] = python_texts(notes_);
    about["notices"] = python_texts(messages.notices);
    about["warnings"] = python_texts(messages.warnings);
    return about;
  }

  Option model_role_;
  bool shows_progress_;
  std::vector<std::string> notes_;
  std::stop_source stop_;
  JobBar bar_;
  std::unique_ptr<PreparedJob> prepared_;
  std::optional<JobDispatch> dispatch_;
  std::optional<JobParts> parts_;
};

// The model is opened when it is first needed, unless `open` is given.
std::unique_ptr<PythonJob> open_label_job(const ModelOptions& model, const OpenModel* open, const Asking& asking,
                                          const nb::kwargs& given) {
  LabelSpec spec{.model = open != nullptr ? open->options_for_job() : model,
                 .backend = open != nullptr ? &open->backend() : nullptr,
                 .questions = questions_of(asking, given),
                 .cascade = cascade_options_of(given),
                 .is_spread = given.contains("shard") || given.contains("is_on_ray")};
  take(given, "api_key", spec.model.api_key);
  std::vector<std::string> exports;
  take(given, "export", exports);
  for (const std::string& name : exports)
    spec.exports.insert(name == "csv" ? LabelExport::csv : LabelExport::json_lines);

  const auto prepare = [&spec](const JobOptions& options, const std::stop_token& stop) {
    spec.job = options;
    return std::make_unique<PreparedLabelJob>(spec, spec.resolve(stop), stop);
  };
  return std::make_unique<PythonJob>(asking, given, option::kModel, prepare);
}

std::unique_ptr<PythonJob> open_embed_job(const ModelOptions& model, const Asking& asking, const nb::kwargs& given) {
  const auto prepare = [&model](const JobOptions& options, const std::stop_token& stop) {
    return std::make_unique<PreparedEmbedJob>(model, options, stop);
  };
  return std::make_unique<PythonJob>(asking, given, option::kEmbedder, prepare);
}

}  // namespace

void bind_job(nb::module_& module) {
  module.attr("AGREEMENT_RANGE") = nb::make_tuple(kLeastAgreement, kMostAgreement);
  module.attr("MAX_IN_FLIGHT") = kMaxWindow;
  module.attr("STALL_SECONDS_RANGE") = nb::make_tuple(kLeastStallSeconds, kMostStallSeconds);
  module.def("open_label_job", open_label_job, nb::arg("model"), nb::arg("opened").none(), nb::arg("asking"),
             nb::arg("given"), nb::keep_alive<0, 2>());
  module.def("open_embed_job", open_embed_job);
  nb::class_<PythonJob>(module, "Job")
      .def("run", &PythonJob::run)
      .def("start_dispatch", &PythonJob::start_dispatch)
      .def("pending", &PythonJob::pending)
      .def("pinned_model", &PythonJob::pinned_model)
      .def("next_task", &PythonJob::next_task)
      .def("settle_task", &PythonJob::settle_task, nb::arg(), nb::arg().none())
      .def("finish_dispatch", &PythonJob::finish_dispatch)
      .def("start_worker", &PythonJob::start_worker)
      .def("run_task", &PythonJob::run_task)
      .def("close", &PythonJob::close);
}

}  // namespace ommat
