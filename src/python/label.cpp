#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "backends/job_model.h"
#include "label/dispatch.h"
#include "python/binding.h"
#include "python/model.h"
#include "terminal/job_progress.h"
#include "terminal/label_messages.h"

namespace ommat {
namespace {

LabelQuestions questions_of(const Asking& asking, const nb::kwargs& given) {
  LabelQuestions questions{.request = asking.request};
  SourceOptions& source = questions.source;
  source.location = string_of(nb::cast<nb::bytes>(given["source"]));
  source.detail = asking.detail;
  source.frames = asking.frames;
  if (given.contains("unit")) source.unit = is_given_as(given, "unit", "frame") ? ItemUnit::frame : ItemUnit::episode;
  take(given, "column", source.column);
  take(given, "every", source.every);
  take(given, "cameras", source.cameras);
  take(given, "episodes", source.episodes);
  take(given, "limit", source.limit);
  take(given, "prompt", questions.prompts);
  take(given, "seed", questions.seed);
  return questions;
}

// A labelling job as one process sees it: the only one, a cluster's driver, or one of its workers.
class LabelJob {
 public:
  // The model is opened when it is first needed, unless `open` is given.
  LabelJob(const ModelOptions& model, const OpenModel* open, const Asking& asking, const nb::kwargs& given)
      : model_(open != nullptr ? open->options() : model),
        open_(open),
        out_(string_of(nb::cast<nb::bytes>(given["out"]))) {
    std::optional<std::size_t> in_flight;
    std::vector<std::string> exports;
    take(given, "in_flight", in_flight);
    take(given, "export", exports);
    take(given, "api_key", api_key_);
    take(given, "progress", shows_progress_);
    take(given, "retry_failed", options_.retry_failed);
    if (given.contains("shard")) options_.shard = Shard::parse(nb::cast<std::string>(given["shard"]));
    for (const std::string& name : exports) {
      options_.exports.insert(name == "csv" ? LabelExport::csv : LabelExport::json_lines);
    }
    options_.out = out_;
    options_.model = settings_of(model_);
    options_.run = {.window = job_window(model_, in_flight), .on_progress = [this](const auto& now) { show(now); }};
    options_.on_note = [this](const std::string& note) { notes_.push_back(note); };

    LabelQuestions questions = questions_of(asking, given);
    run_step([&](const std::stop_token& stop) { labeller_.emplace(std::move(questions), stop); });
    notes_ = labeller_->source().notes();
  }

  nb::dict run() {
    LabelOutcome outcome;
    run_step([&](const std::stop_token& stop) { outcome = run_label_job(*labeller_, options_, stop); });
    return describe(outcome);
  }

  // A cluster's driver. `folder` is where it keeps the journal.
  void start_dispatch(const nb::bytes& folder) {
    options_.out = string_of(folder);
    run_step([&](const std::stop_token& stop) { dispatch_.emplace(*labeller_, out_, options_, stop); });
  }

  [[nodiscard]] std::int64_t pending() const { return dispatch_->progress().counts.pending(); }

  nb::object next_task(std::size_t workers) {
    std::optional<LabelTask> task;
    without_gil([&] { task = dispatch_->next(workers); });
    return task ? nb::object(nb::make_tuple(task->name, nb::bytes(task->image.data(), task->image.size())))
                : nb::none();
  }

  void settle_task(const std::string& name, const std::optional<nb::bytes>& image) {
    const auto view = image ? std::optional(as_bytes({image->c_str(), image->size()})) : std::nullopt;
    without_gil([&] { dispatch_->settle(name, view); });
    show(dispatch_->progress());
  }

  nb::dict finish_dispatch(bool is_halted) {
    LabelOutcome outcome;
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
      labeller_->check(options_.backend());
      parts_.emplace(open_store(out_));
    });
  }

  nb::bytes run_task(const std::string& name, const nb::bytes& image) {
    const ByteView bytes = as_bytes({image.c_str(), image.size()});
    Bytes done;
    run_step([&](const std::stop_token& stop) {
      const LabelTask task{name, {bytes.begin(), bytes.end()}};
      done = run_label_task(*labeller_, task, options_.backend(), options_.run.window, *parts_, stop);
    });
    return nb::bytes(done.data(), done.size());
  }

  // Releases the job's folder and the model now, since a traceback may keep this object alive.
  void close() {
    without_gil([this] {
      dispatch_.reset();
      backend_.reset();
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

  Backend& backend() {
    if (open_ != nullptr) return open_->backend();
    if (backend_) return *backend_;
    BackendOptions options = job_backend_options(model_, options_.run.window);
    options.upstream.api_key = api_key_;
    backend_ = open_with_progress(model_, options, stop_.get_token());
    return *backend_;
  }

  void show(const JobProgress& progress) {
    if (shows_progress_) bar_.update(progress);
  }

  nb::dict describe(const LabelOutcome& outcome) {
    bar_.clear();
    if (outcome.halt)
      throw Error(outcome.halt->fault(), fmt::format("{}. {}", outcome.halt->what(), label_summary(outcome, out_)));
    const auto texts = [](const std::vector<std::string>& all) {
      nb::list list;
      for (const std::string& text : all) list.append(python_text(text));
      return list;
    };
    nb::dict about;
    about["items"] = outcome.counts.items;
    about["answered"] = outcome.counts.answered;
    about["failed"] = outcome.counts.failed;
    about["is_written"] = outcome.tally.has_value();
    about["summary"] = python_text(label_summary(outcome, out_));
    about["notes"] = texts(notes_);
    about["warnings"] = texts(label_warnings(outcome, labeller_->questions()));
    return about;
  }

  ModelOptions model_;
  const OpenModel* open_;
  std::string out_;
  std::string api_key_;
  bool shows_progress_ = true;
  std::stop_source stop_;
  LabelOptions options_{.backend = [this]() -> Backend& { return backend(); }};
  std::vector<std::string> notes_;
  JobBar bar_;
  std::unique_ptr<Backend> backend_;
  std::optional<Labeller> labeller_;
  std::optional<LabelDispatch> dispatch_;
  std::optional<JobParts> parts_;
};

}  // namespace

void bind_label(nb::module_& module) {
  module.attr("MAX_IN_FLIGHT") = kMaxWindow;
  const auto make = [](const ModelOptions& model, const nb::handle& open, const Asking& asking, const nb::dict& given) {
    const OpenModel* opened = open.is_none() ? nullptr : nb::cast<const OpenModel*>(open);
    return std::make_unique<LabelJob>(model, opened, asking, nb::borrow<nb::kwargs>(given));
  };
  nb::class_<LabelJob>(module, "LabelJob")
      .def("run", &LabelJob::run)
      .def("start_dispatch", &LabelJob::start_dispatch)
      .def("pending", &LabelJob::pending)
      .def("next_task", &LabelJob::next_task)
      .def("settle_task", &LabelJob::settle_task, nb::arg(), nb::arg().none())
      .def("finish_dispatch", &LabelJob::finish_dispatch)
      .def("start_worker", &LabelJob::start_worker)
      .def("run_task", &LabelJob::run_task)
      .def("close", &LabelJob::close);
  module.def("open_label_job", make, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::keep_alive<0, 2>());
}

}  // namespace ommat
