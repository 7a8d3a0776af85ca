#include "export/export.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include "python/binding.h"
#include "terminal/progress.h"

namespace ommat {
namespace {

ExportOptions export_options_of(const nb::kwargs& given) {
  ExportOptions options;
  take_location(given, "source", options.source);
  take_location(given, "to", options.to);
  if (is_given_as(given, "format", "parquet")) options.format = ExportFormat::parquet;
  if (is_given_as(given, "format", "lerobot")) options.format = ExportFormat::lerobot;
  take(given, "only", options.only);
  take(given, "min_probability", options.min_probability);
  take(given, "drop_duplicates", options.drops_duplicates);
  take_location(given, "embedder", options.embedder.name);
  take(given, "threads", options.embedder.threads);
  take(given, "cameras", options.selection.cameras);
  take(given, "episodes", options.selection.episodes);
  return options;
}

nb::dict export_from_python(const nb::kwargs& given) {
  ExportOptions options = export_options_of(given);
  StageBar bar;
  if (shows_progress(given)) options.on_progress = std::bind_front(&StageBar::update, &bar);
  ExportOutcome outcome;
  run_in_python([&](const std::stop_token& stop) { outcome = run_export(options, stop); });

  nb::list omissions;
  for (const auto& [reason, omitted] : outcome.left_out) {
    omissions.append(nb::make_tuple(python_text(name_of(reason)), omitted.count, python_text(outcome.line_on(reason))));
  }
  nb::dict about;
  about["exported"] = outcome.exported;
  about["summary"] = python_text(outcome.summary(options.to.string()));
  about["notes"] = python_texts(outcome.notes);
  about["omissions"] = omissions;
  return about;
}

}  // namespace

void bind_export(nb::module_& module) { module.def("export", export_from_python); }

}  // namespace ommat
