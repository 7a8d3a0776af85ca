#include "review/review.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "base/json.h"
#include "python/binding.h"
#include "review/commands.h"
#include "terminal/progress.h"

namespace ommat {
namespace {

ReviewSteps review_steps_of(const nb::kwargs& given) {
  ReviewSteps steps;
  take_location(given, "corrections", steps.corrections);
  take(given, "undo", steps.undo);
  take(given, "embed", steps.embed);
  take(given, "next", steps.next);
  take(given, "audit", steps.audit);
  std::size_t prompt = 1;
  take(given, "prompt", prompt);
  steps.prompt = prompt - 1;
  return steps;
}

// As JSON.
nb::str review_from_python(const nb::kwargs& given) {
  ReviewOptions options{.folder = string_of(nb::cast<nb::bytes>(given["folder"]))};
  take_location(given, "embedder", options.embedder.name);
  take(given, "expected_column", options.expected_column);
  take(given, "threads", options.embedder.threads);
  std::vector<std::string> notes;
  options.on_note = [&notes](const std::string& note) { notes.push_back(note); };

  ReviewSteps steps = review_steps_of(given);
  JobBar bar;
  if (shows_progress(given)) steps.on_progress = [&bar](const JobProgress& progress) { bar.update(progress); };
  ReviewOutcome outcome;
  run_in_python([&](const std::stop_token& stop) {
    Review review(options, stop);
    outcome = run_review(review, steps, stop);
  });

  Json about = totals_json(outcome.totals);
  about.update({{"next", outcome.next}, {"summary", outcome.summary()}, {"notes", notes}});
  return python_text(to_text(about));
}

}  // namespace

void bind_review(nb::module_& module) { module.def("review", review_from_python); }

}  // namespace ommat
