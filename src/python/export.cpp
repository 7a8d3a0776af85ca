#include "export/export.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include "python/binding.h"
#include "terminal/export_bar.h"

namespace ommat {
namespace {

ExportOptions export_options_of(const nb::kwargs& given) {
  ExportOptions options{.source = string_of(nb::cast<nb::bytes>(given["source"])),
                        .to = string_of(nb::cast<nb::bytes>(given["to"]))};
  if (is_given_as(given, "format", "parquet")) options.format = ExportFormat::parquet;
  if (is_given_as(given, "format", "lerobot")) options.format = ExportFormat::lerobot;
  take(given, "only", options.only);
  take(given, "min_probability", options.min_probability);
  take(given, "drop_duplicates", options.drops_duplicates);
  if (given.contains("embedder")) options.embedder.name = string_of(nb::cast<nb::bytes>(given["embedder"]));
  take(given, "threads", options.embedder.threads);
  take(given, "cameras", options.selection.cameras);
  take(given, "episodes", options.selection.episodes);
  return options;
}

nb::dict export_from_python(const nb::kwargs& given) {
  ExportOptions options = export_options_of(given);
  bool shows_progress = true;
  take(given, "progress", shows_progress);
  ExportBar bar;
  if (shows_progress) options.on_progress = std::bind_front(&ExportBar::update, &bar);
  ExportOutcome outcome;
  run_in_python([&](const std::stop_token& stop) {
    options.open_embedder = [&stop](const ModelOptions& model) { return open_embedder_with_progress(model, stop); };
    outcome = run_export(options, stop);
  });

  nb::list notes;
  for (const std::string& note : outcome.notes) notes.append(python_text(note));
  nb::list omissions;
  for (const auto& [reason, omitted] : outcome.left_out) {
    omissions.append(nb::make_tuple(python_text(name_of(reason)), omitted.count, python_text(outcome.line_on(reason))));
  }
  nb::dict about;
  about["exported"] = outcome.exported;
  about["summary"] = python_text(outcome.summary(options.to.string()));
  about["notes"] = notes;
  about["omissions"] = omissions;
  return about;
}

}  // namespace

void bind_export(nb::module_& module) { module.def("export", export_from_python); }

}  // namespace ommat
