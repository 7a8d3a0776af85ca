#include "python/job.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "backends/job_model.h"

namespace ommat {

SourceOptions source_options_of(const Asking& asking, const nb::kwargs& given) {
  SourceOptions source;
  source.location = string_of(nb::cast<nb::bytes>(given["source"]));
  source.detail = asking.detail;
  source.frames = asking.frames;
  source.pages = asking.pages;
  if (given.contains("unit")) source.unit = is_given_as(given, "unit", "frame") ? ItemUnit::frame : ItemUnit::episode;
  take(given, "column", source.column);
  if (given.contains("every")) source.set_every(nb::cast<std::string>(given["every"]));
  take(given, "cameras", source.cameras);
  take(given, "episodes", source.episodes);
  take(given, "limit", source.limit);
  return source;
}

PythonJob::PythonJob(const nb::kwargs& given) : out_(string_of(nb::cast<nb::bytes>(given["out"]))), plan_{.out = out_} {
  take(given, "in_flight", in_flight_);
  take(given, "stall_timeout", stall_seconds_);
  take(given, "progress", shows_progress_);
  take(given, "retry_failed", plan_.retry_failed);
  if (given.contains("shard")) plan_.shard = Shard::parse(nb::cast<std::string>(given["shard"]));
  plan_.run.on_progress = [this](const JobProgress& now) { show(now); };
  plan_.on_note = [this](const std::string& note) { notes_.push_back(note); };
}

void PythonJob::plan_for(const ModelOptions& model) {
  RunOptions run = job_run_options(model, in_flight_, stall_seconds_);
  run.on_progress = std::move(plan_.run.on_progress);
  plan_.run = std::move(run);
}

nb::dict PythonJob::run() {
  JobOutcome outcome;
  run_step([&](const std::stop_token& stop) { outcome = start_or_resume(job(), plan_, stop); });
  return describe(outcome);
}

void PythonJob::start_dispatch(const nb::bytes& folder) {
  plan_.out = string_of(folder);
  run_step([&](const std::stop_token& stop) { dispatch_.emplace(job(), out_, plan_, stop); });
}

std::optional<std::string> PythonJob::pinned_model() { return pinned_model_name(model_role(), dispatch_->settings()); }

nb::object PythonJob::next_task(std::size_t workers) {
  std::optional<JobTask> task;
  without_gil([&] { task = dispatch_->next(workers); });
  return task ? nb::object(nb::make_tuple(task->name, nb::bytes(task->image.data(), task->image.size()))) : nb::none();
}

void PythonJob::settle_task(const std::string& name, const std::optional<nb::bytes>& image) {
  const auto view = image ? std::optional(as_bytes({image->c_str(), image->size()})) : std::nullopt;
  without_gil([&] { dispatch_->settle(name, view); });
  show(dispatch_->progress());
}

nb::dict PythonJob::finish_dispatch(bool is_halted) {
  JobOutcome outcome;
  run_step([&](const std::stop_token& stop) {
    outcome = dispatch_->finish(is_halted ? std::optional(cancelled()) : std::nullopt, stop);
    dispatch_.reset();
  });
  if (is_halted) outcome.halt.reset();  // the caller has the true cause
  return describe(outcome);
}

void PythonJob::start_worker() {
  run_step([&](const std::stop_token&) {
    job().open_model();
    parts_.emplace(open_journal_store(job(), out_));
  });
}

nb::bytes PythonJob::run_task(const std::string& name, const nb::bytes& image) {
  const ByteView bytes = as_bytes({image.c_str(), image.size()});
  Bytes done;
  run_step([&](const std::stop_token& stop) {
    done = ommat::run_task(job(), {name, {bytes.begin(), bytes.end()}}, plan_.run, *parts_, stop);
  });
  return nb::bytes(done.data(), done.size());
}

void PythonJob::close() {
  without_gil([this] {
    dispatch_.reset();
    close_model();
  });
  bar_.clear();
}

void PythonJob::run_step(const std::function<void(const std::stop_token&)>& step) {
  run_in_python([&](const std::stop_token& interrupted) {
    const std::stop_callback relay(interrupted, [this] { stop_.request_stop(); });
    step(stop_.get_token());
  });
}

void PythonJob::show(const JobProgress& progress) {
  if (shows_progress_) return bar_.update(progress);
  if (progress.stalled_for) bar_.warn_of_stall(*progress.stalled_for);
}

nb::dict PythonJob::describe(const JobOutcome& outcome) {
  bar_.clear();
  const Messages said = messages(outcome);
  if (outcome.halt) throw Error(outcome.halt->fault(), fmt::format("{}. {}", outcome.halt->what(), said.summary));
  const auto texts = [](const std::vector<std::string>& all) {
    nb::list list;
    for (const std::string& text : all) list.append(python_text(text));
    return list;
  };
  nb::dict about;
  about["items"] = outcome.counts.items;
  about["answered"] = outcome.counts.answered;
  about["failed"] = outcome.counts.failed;
  about["is_written"] = outcome.is_written;
  about["summary"] = python_text(said.summary);
  about["notes"] = texts(notes_);
  about["notices"] = texts(said.notices);
  about["warnings"] = texts(said.warnings);
  return about;
}

void bind_job(nb::module_& module) {
  module.attr("MAX_IN_FLIGHT") = kMaxWindow;
  module.attr("STALL_SECONDS_RANGE") = nb::make_tuple(kLeastStallSeconds, kMostStallSeconds);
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
