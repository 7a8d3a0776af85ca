#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "frontend/search.h"
#include "python/binding.h"
#include "python/media_input.h"
#include "similar/duplicates.h"

namespace ommat {
namespace {

nb::tuple search_from_python(const nb::bytes& folder, const GivenPart& query, const nb::kwargs& given) {
  std::vector<std::string> notes;
  SearchOptions options{.on_note = [&notes](const std::string& note) { notes.push_back(note); }};
  take_location(given, "embedder", options.embedder);
  take(given, "top", options.top);
  take(given, "threads", options.threads);
  const std::vector<PartInput> inputs = inputs_of({query});
  const std::string path = string_of(folder);
  std::vector<FoundItem> found;
  run_in_python([&](const std::stop_token& stop) {
    found = search_folder(path, open_parts(inputs, {}, stop).front(), options, stop);
  });
  nb::list hits;
  for (const FoundItem& item : found) hits.append(nb::make_tuple(python_text(item.id), item.score, item.timestamp));
  return nb::make_tuple(hits, python_texts(notes));
}

nb::tuple duplicates_from_python(const nb::bytes& folder, const nb::kwargs& given) {
  std::vector<std::string> notes;
  DuplicateOptions options{.on_note = [&notes](const std::string& note) { notes.push_back(note); }};
  take_location(given, "against", options.against);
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
  return nb::make_tuple(groups, python_texts(notes));
}

}  // namespace

void bind_similar(nb::module_& module) {
  module.attr("MAX_SEARCH_RESULTS") = kMaxSearchResults;
  module.def("search", search_from_python);
  module.def("duplicates", duplicates_from_python);
}

}  // namespace ommat
