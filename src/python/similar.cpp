#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "python/binding.h"
#include "python/media_input.h"
#include "similar/duplicates.h"
#include "terminal/search.h"

namespace ommat {
namespace {

nb::list python_notes(const std::vector<std::string>& notes) {
  nb::list lines;
  for (const std::string& note : notes) lines.append(python_text(note));
  return lines;
}

nb::tuple search_from_python(const nb::bytes& folder, const std::optional<std::string>& text,
                             const std::optional<GivenMedia>& image, const nb::kwargs& given) {
  std::vector<std::string> notes;
  SearchOptions options{.on_note = [&notes](const std::string& note) { notes.push_back(note); }};
  if (given.contains("embedder")) options.embedder = string_of(nb::cast<nb::bytes>(given["embedder"]));
  take(given, "top", options.top);
  take(given, "threads", options.threads);
  const std::optional<MediaInput> picture = image ? std::optional(input_of(*image)) : std::nullopt;
  const std::string path = string_of(folder);
  std::vector<FoundItem> found;
  run_in_python([&](const std::stop_token& stop) {
    found = search_folder(path, picture ? picture->open({}, stop) : Part(text.value_or("")), options, stop);
  });
  nb::list hits;
  for (const FoundItem& item : found) hits.append(nb::make_tuple(python_text(item.id), item.score, item.timestamp));
  return nb::make_tuple(hits, python_notes(notes));
}

nb::tuple duplicates_from_python(const nb::bytes& folder, const nb::kwargs& given) {
  std::vector<std::string> notes;
  DuplicateOptions options{.on_note = [&notes](const std::string& note) { notes.push_back(note); }};
  if (given.contains("against")) options.against = string_of(nb::cast<nb::bytes>(given["against"]));
  take(given, "threshold", options.threshold);
  take(given, "vectors_only", options.vectors_only);
  take(given, "threads", options.threads);
  const std::string path = string_of(folder);
  std::vector<DuplicateGroup> found;
  run_in_python([&](const std::stop_token& stop) { found = find_duplicates(path, options, stop); });
  nb::list groups;
  for (const DuplicateGroup& group : found) {
    nb::list ids;
    for (const Duplicate& item : group) ids.append(python_text(item.id));
    groups.append(ids);
  }
  return nb::make_tuple(groups, python_notes(notes));
}

}  // namespace

void bind_similar(nb::module_& module) {
  module.attr("MAX_SEARCH_RESULTS") = kMaxSearchResults;
  module.def("search", search_from_python, nb::arg("folder"), nb::arg("text").none(), nb::arg("image").none(),
             nb::arg("given"));
  module.def("duplicates", duplicates_from_python);
}

}  // namespace ommat
